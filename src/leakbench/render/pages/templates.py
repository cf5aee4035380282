"""Fills in the pages. Everything is escaped, so that users' text stays text."""

from pathlib import Path
from typing import Any

from leakbench.common.templates import templates_in

_ENVIRONMENT = templates_in(Path(__file__).parent, html=True)


def render(page: str, /, **values: Any) -> str:
    """Fills in `page`.html.jinja, which extends base.html.jinja."""
    return _ENVIRONMENT.render_template(f"{page}.html.jinja", **values)
