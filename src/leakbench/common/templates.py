"""Jinja templates, by MiniJinja, which loads in a tenth of Jinja2's time."""

from pathlib import Path

import markupsafe
import minijinja


def templates_in(folder: Path, *, html: bool = False) -> minijinja.Environment:
    """In `html`, every value is escaped, so that users' text stays text. A template sees a named
    tuple without its names."""
    return minijinja.Environment(
        loader=lambda name: (folder / name).read_text("utf-8"),
        auto_escape_callback=lambda _: html,
        finalizer=_escaped if html else None,
        undefined_behavior="strict",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=not html,
    )


def _escaped(value: object) -> object:
    """MiniJinja's own escaping knows no `__html__`, and makes an entity of every slash. An
    undefined value comes as `None`, and is left for MiniJinja to refuse."""
    return NotImplemented if value is None else markupsafe.escape(value)
