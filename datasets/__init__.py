"""Stored traces: `traceset` opens them, `classes` labels them, `writer` and `export` write them."""
