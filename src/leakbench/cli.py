"""The command line: a thin layer over the functions in `leakbench.__all__`."""

import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import leakbench
from leakbench import cli_authoring, cli_stored
from leakbench.boards import commands as on_boards
from leakbench.boards.commands import board_options, capture_options, glitch_options, target_option
from leakbench.cli_options import jobs_option, order_options, out_option, scheduler_option
from leakbench.errors import InputError, TargetError
from leakbench.gating.command import gate
from leakbench.terminal import progress_bar, show, show_plan, show_report

BAD_INPUT, NO_VERDICT, INTERRUPTED = 2, 3, 130
# With several campaigns, an expected leak must not hide one that did not run.
SEVERITY = (0, 1, NO_VERDICT, BAD_INPUT)

campaigns_argument = click.argument("campaigns", nargs=-1, required=True, metavar="CAMPAIGN...")
shares_option = click.option("--shares", type=int, help="Shares of every shared buffer.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leakbench")
def commands() -> None:
    """Find side-channel leakage in masked code for the Cortex-M4."""


commands.add_command(cli_stored.analyze)
commands.add_command(cli_stored.export)
commands.add_command(gate)
commands.add_command(on_boards.cycles)
commands.add_command(on_boards.doctor)
commands.add_command(cli_authoring.init)
commands.add_command(cli_authoring.schema)


@commands.command()
@campaigns_argument
@board_options
@capture_options
@click.option(
    "--traces",
    type=float,  # for 1e6; the campaign's own check refuses a fraction
    metavar="INTEGER",
    help="Traces of both classes together, per fixed value.",
)
@click.option("--seed", type=int, help="Seed of all inputs, masks and noise.")
@click.option("--model", help="cortex-m4, value, or a model file.")
@shares_option
@order_options(highest_order=3)
@click.option("--masks-off", is_flag=True, help="Control: zero all randomness. Must leak.")
@click.option("--random-vs-random", is_flag=True, help="Control: no class is fixed. Must pass.")
@jobs_option
@scheduler_option
@click.option("--save", is_flag=True, help="Write the traces to DIR/dataset.")
@click.option("--plan", is_flag=True, help="Only estimate time, memory and disk.")
@out_option
def run(
    campaigns: Sequence[str],
    out: Path | None,
    plan: bool,
    save: bool,
    masks_off: bool,
    random_vs_random: bool,
    scheduler: str | None,
    simulate_board: bool,
    **options: Any,
) -> int:
    """Run fixed-vs-random t-tests.

    CAMPAIGN is a file, a folder of them, or a bundled name such as mlkem/tomsg.

    Exit status: 0 pass, 1 leak, 2 bad input, 3 no verdict.
    """

    changes = {key: options.pop(key) for key in ("samples_per_cycle", "cycles")}
    options["board"] = on_boards.settings_with(options["board"], changes)
    on_a_board = options["target"] != "emulator"

    def run_one(name: str, campaign: str | Path, folder: Path) -> int:
        if plan and (on_a_board or not simulate_board):  # else `run` refuses the options
            show_plan(name, leakbench.plan(campaign, **options))
            return 0
        watching = on_boards.live_status(name) if on_a_board else progress_bar(name)
        with watching as watcher:
            watch: dict[str, Any] = {"monitor" if on_a_board else "progress": watcher}
            report = leakbench.run(
                campaign,
                masks_off=masks_off,
                random_vs_random=random_vs_random,
                scheduler=scheduler,
                out=folder,
                save=save,
                simulate_board=simulate_board,
                **watch,
                **options,
            )
        show_report(report, folder)
        return report.exit_status

    return _for_each(campaigns, out, run_one)


@commands.command()
@campaigns_argument
@board_options
@glitch_options
@click.option("--only", metavar="FAULT", help="Run one fault of a report alone, such as 12.")
@click.option("--samples", type=float, metavar="INTEGER", help="Try only this many faults.")
@click.option("--seed", type=int, help="Seed of all inputs, masks and samples.")
@shares_option
@jobs_option
@out_option
def fault(campaigns: Sequence[str], samples: float | None, out: Path | None, **options: Any) -> int:
    """Inject faults: those of the campaign's [fault] table, or else a skip of each instruction.
    On a board, sweep glitches.

    Exit status: 0 nothing exploitable, 1 exploitable, 2 bad input, 3 no verdict.
    """
    from leakbench.faulting.terminal import show_faults

    kind = options.pop("glitch")
    changes = {"cycles": options.pop("cycles"), "glitch": kind and {"kind": kind}}
    options["board"] = on_boards.settings_with(options["board"], changes)

    def fault_one(name: str, campaign: str | Path, folder: Path) -> int:
        # One fault must not replace the report that named it.
        kept = None if options["only"] is not None and out is None else folder
        table = None if samples is None else {"samples": samples}
        with progress_bar(name) as progress:
            report = leakbench.fault(campaign, table=table, out=kept, progress=progress, **options)
        show_faults(report, kept)
        return report.exit_status

    return _for_each(campaigns, out, fault_one, "-faults")


@commands.command()
@campaigns_argument
@target_option
@shares_option
@out_option
def build(campaigns: Sequence[str], target: str, shares: int | None, out: Path | None) -> int:
    """Build each campaign's firmware as DIR/firmware.elf."""

    def build_one(name: str, campaign: str | Path, folder: Path) -> int:
        show(f"{name}: {leakbench.build(campaign, folder, shares=shares, target=target)}")
        return 0

    return _for_each(campaigns, out, build_one)


@commands.command(name="list")
def list_campaigns() -> int:
    """List the bundled campaigns."""
    bundled = leakbench.bundled_campaigns()
    for name, description in bundled.items():
        show(f"{name:<{max(map(len, bundled))}}  {description}")
    return 0


def _for_each(
    wanted: Sequence[str],
    out: Path | None,
    action: Callable[[str, str | Path, Path], int],
    suffix: str = "",
) -> int:
    from leakbench.campaigns import bundled_files, find

    bundled = bundled_files()
    names = {path: name for entry in wanted for name, path in find(entry).items()}
    statuses = []
    folders: set[str] = set()
    for path, name in names.items():
        stem = label = name.replace("/", "-").strip(".") or "campaign"
        while label.lower() in folders:
            label = f"{stem}-{len(folders) + 1}" if label == stem else f"{label}-2"
        folders.add(label.lower())
        folder = (
            out
            if out and len(names) == 1
            else (out or Path("results")) / f"{label}{suffix * (out is None)}"
        )
        campaign = name if bundled.get(name) == path else path
        statuses.append(_reporting_errors(lambda: action(name, campaign, folder)))  # noqa: B023
    return max(statuses, key=SEVERITY.index)


def _reporting_errors(action: Callable[[], int]) -> int:
    try:
        return action()
    except (InputError, TargetError) as error:
        show(f" {error}", "error:", "red", err=True)
        return BAD_INPUT if isinstance(error, InputError) else NO_VERDICT


def main() -> None:
    # NumPy is not loaded yet. Its own threads would only fight ours.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = _reporting_errors(lambda: commands(prog_name="leakbench", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        show("interrupted", err=True)
        sys.stdout.flush()
        os._exit(INTERRUPTED)  # a normal exit would wait for the threads
    except BaseException:
        # Python's own status for this is 1, which here means a leak.
        show(f" this is a fault in leakbench\n{traceback.format_exc()}", "error:", "red", err=True)
        status = NO_VERDICT
    sys.exit(status)
