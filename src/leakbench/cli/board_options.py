"""The options that choose a board and change its settings."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import click

from leakbench.cli.options import together

BOARDS = ["cw-f303", "cw-f407"]


def numbers(
    separator: str, example: str, count: int | None = None
) -> Callable[..., list[int] | None]:
    def parse(_: click.Context, __: click.Parameter, text: str | None) -> list[int] | None:
        if text is None:
            return None
        with suppress(ValueError):
            numbers = [int(part) for part in text.split(separator)]
            if count in (None, len(numbers)):
                return numbers
        raise click.BadParameter(f"should be like {example}")

    return parse


def _cycles_option(verb: str) -> Callable[..., Any]:
    return click.option(
        "--cycles",
        callback=numbers(":", "0:5000", count=2),
        metavar="A:B",
        help=f"On a board, {verb} only these. Finding nothing is then no pass.",
    )


target_option = click.option(
    "--target", type=click.Choice(["emulator", *BOARDS]), default="emulator", help="Where to run."
)
settings_options = together(
    click.option("--board", metavar="FILE", help="Changes to the board's settings."),
    click.option("--simulate-board", is_flag=True, help="Rehearse on the software board."),
)
board_options = together(target_option, settings_options)
capture_options = together(
    click.option("--samples-per-cycle", type=int, metavar="1|4", help="On a board [4]."),
    _cycles_option("capture"),
)
glitch_options = together(
    click.option("--glitch", metavar="KIND", help="On a board: clock, voltage or strong-voltage."),
    _cycles_option("glitch"),
)


def settings_with(file: str | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Options win over the file."""
    given = {key: value for key, value in options.items() if value is not None}
    if file is None:
        return given
    from leakbench.capture.boards.settings import merged, read_changes

    return dict(merged(read_changes(file), given))
