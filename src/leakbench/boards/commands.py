"""The commands and options for boards."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import leakbench
from leakbench.cli_options import together
from leakbench.errors import InputError, TargetError
from leakbench.terminal import show

if TYPE_CHECKING:
    from leakbench import CaptureStatus, Cost

BOARDS = ["cw-f303", "cw-f407"]
TERMINAL_SECONDS, LOG_SECONDS = 0.2, 60
ORIGINS = {
    "estimated": "Estimated on the emulator, from Arm's cycle table. Drawing masks is included.",
    "simulated": "Simulated on the software board. Masks are drawn before the call where they fit.",
    "measured": "Measured on the board. Masks are drawn before the call where they fit.",
}


def _numbers(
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
        callback=_numbers(":", "0:5000", count=2),
        metavar="A:B",
        help=f"On a board, {verb} only these. Finding nothing is then no pass.",
    )


target_option = click.option(
    "--target", type=click.Choice(["emulator", *BOARDS]), default="emulator", help="Where to run."
)
_settings_options = together(
    click.option("--board", metavar="FILE", help="Changes to the board's settings."),
    click.option("--simulate-board", is_flag=True, help="Rehearse on the software board."),
)
board_options = together(target_option, _settings_options)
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
    from leakbench.capture.boards.settings import merged, read_changes

    given = {key: value for key, value in options.items() if value is not None}
    return dict(merged(read_changes(file), given))


@contextmanager
def live_status(name: str) -> Iterator[Callable[[CaptureStatus], None]]:
    """One line that is rewritten on a terminal, and a line a minute in a log."""
    from leakbench.wording import duration, format_t

    on_terminal, shown_at = sys.stderr.isatty(), time.monotonic()
    clear = "\r\x1b[K" * on_terminal

    def update(status: CaptureStatus) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > (TERMINAL_SECONDS if on_terminal else LOG_SECONDS):
            shown_at = time.monotonic()
            line = (
                f"{click.unstyle(name)[-32:]}: {status.traces:,}/{status.total:,} traces, "
                f"{status.traces_per_second:.3g}/s, {duration(status.seconds_left)} left, "
                f"max |t| {format_t(status.max_abs_t)}"
            )
            click.echo(clear + line, err=True, nl=not on_terminal)

    try:
        yield update
    finally:
        click.echo(clear, err=True, nl=False)


@click.command()
@click.option("--target", type=click.Choice(BOARDS), default=BOARDS[0], help="[cw-f303]")
@_settings_options
def doctor(target: str, **options: Any) -> int:
    """Check a ChipWhisperer and its target, step by step. This flashes the target.

    Exit status: 0 if all is well, else 2.
    """
    for check in leakbench.doctor(target, **options):
        label, colour = ("ok  ", "green") if check.passed else ("FAIL", "red")
        show(f" {check.step}: {check.detail}", label, colour)
        if not check.passed:
            show(f"     remedy: {check.remedy}")
            return 2
    return 0


@click.command()
@click.argument("campaigns", nargs=-1, required=True, metavar="CAMPAIGN...")
@board_options
@click.option("--shares", callback=_numbers(",", "2,3"), metavar="2,3", help="Share counts.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def cycles(
    campaigns: Sequence[str], shares: list[int] | None, as_json: bool, **options: Any
) -> int:
    """Tabulate cycles, stack and random bytes: measured on a board, or estimated."""
    from leakbench.campaigns import bundled_files, find
    from leakbench.capture.boards.mishaps import SetupError

    counts: Sequence[int | None] = shares or [None]
    bundled, costs, status = bundled_files(), [], 0
    for name, path in (item for entry in campaigns for item in find(entry).items()):
        for count in counts:
            try:
                wanted = name if bundled.get(name) == path else path
                costs.append(leakbench.cycles(wanted, shares=count, **options))
            except SetupError:
                raise
            except (InputError, TargetError) as error:
                show(f" {name}: {error}", "error:", "red", err=True)
                status = 2 if isinstance(error, InputError) else status or 3
    if as_json:
        show(json.dumps([asdict(cost) for cost in costs], indent=1))
    elif costs:
        _show_table(costs)
    return status


def _show_table(costs: Sequence[Cost]) -> None:
    rows = [("campaign", "shares", "cycles", "stack bytes", "random bytes")]
    for cost in costs:
        spread = f" ({cost.min_cycles:,} to {cost.max_cycles:,})"
        counted = f"{cost.cycles:,.0f}" + spread * (cost.min_cycles < cost.max_cycles)
        sizes = f"{cost.stack_bytes:,}", f"{cost.random_bytes:,.0f}"
        rows.append((cost.campaign, str(cost.shares), counted, *sizes))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        cells = (figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=True))
        show("  ".join([name.ljust(widths[0]), *cells]))
    show(ORIGINS[costs[0].origin])
