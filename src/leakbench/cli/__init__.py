"""The command line: arguments in, exit status out, over the functions in `leakbench.__all__`."""

import gc
import importlib
import os
import sys
import traceback

import click

from leakbench.cli.status import INTERRUPTED, NO_VERDICT, reporting_errors
from leakbench.common.errors import suggest
from leakbench.render.terminal.console import show

COMMANDS = {
    "analyze": "stored",
    "build": "leakage",
    "calibrate": "calibration",
    "cycles": "boards",
    "doctor": "boards",
    "export": "stored",
    "fault": "faults",
    "gate": "gate",
    "harden": "harden",
    "init": "authoring",
    "list": "leakage",
    "matrix": "matrix",
    "prove": "prove",
    "run": "leakage",
    "schema": "authoring",
}
"""The module of each."""


class _Commands(click.Group):
    """Imports only the command that is asked for, so that it starts at once."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except EOFError as error:  # which click would take for Ctrl-D, though nothing prompts
            raise RuntimeError("a file or a pipe ended early") from error

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}{suggest(cmd_name, COMMANDS) or '.'}")
        members = vars(importlib.import_module(f"leakbench.cli.{COMMANDS[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="leakbench")
def commands() -> None:
    """Find side-channel leakage in masked code for the Cortex-M4."""


def main() -> None:
    # NumPy is not loaded yet. Its own threads would only fight ours.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and little garbage, so looking for it that often only costs time.
    gc.set_threshold(100_000)
    try:
        status = reporting_errors(lambda: commands(prog_name="leakbench", standalone_mode=False))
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
    gc.freeze()  # and so does one last look
    sys.exit(status)
