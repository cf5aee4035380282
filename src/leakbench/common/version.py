"""The package's version, which pyproject.toml takes from here."""

VERSION = "0.1.0"
