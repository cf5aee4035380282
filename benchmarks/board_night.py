"""A calm capture and one with every kind of misbehaviour, on the software board of each chip.

It compares the two datasets, and gives the CPU time per trace of leakbench itself and of the
`chipwhisperer` package, without that of the software board, in each fifth of the calm run.

    python benchmarks/board_night.py [CAMPAIGN] [--traces N] [--calm]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import leakbench
from leakbench.capture.boards.scope import Scope
from leakbench.capture.boards.settings import TARGETS, Misbehaviour, load_settings
from leakbench.capture.boards.software.board import SoftwareBoard
from leakbench.capture.boards.software.usb import Handle
from leakbench.common.table import keys_of

CHANCE, PARTS = 0.003, 5
spent: Counter[str] = Counter()


def account(owner: type, names: tuple[str, ...], key: str) -> None:
    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            started = time.thread_time_ns()
            try:
                return method(*args, **kwargs)
            finally:
                spent[key] += time.thread_time_ns() - started

        return call

    for name in names:
        setattr(owner, name, timed(getattr(owner, name)))


def capture(campaign: str, target: str, traces: int, out: Path, chance: float) -> list[bytes]:
    misbehave = dict.fromkeys(keys_of(Misbehaviour), chance)
    board: Any = SoftwareBoard(load_settings(target, {"software": {"misbehave": misbehave}}))
    marks: dict[int, tuple[int, int]] = {}

    def monitor(status: leakbench.CaptureStatus) -> None:
        if status.traces == 1 or status.traces % (status.total // PARTS) == 0:
            own = time.thread_time_ns() - spent["scope"]
            marks[status.traces] = own, spent["scope"] - spent["board"]

    report = leakbench.run(
        campaign, target=target, simulate_board=board, traces=traces, out=out, monitor=monitor
    )
    assert report.board
    print(f"{target}, {'stormy' if chance else 'calm'}: {report.verdict}", end=", ")
    print(f"{report.traces * report.fixed_values:,} traces of {report.samples:,.0f} samples")
    if chance:
        retries = {kind: sum(n.values()) for kind, n in report.board["retries"].items()}
        print(f"  injected: {dict(sorted(board.misbehaved.items()))}\n  retries: {retries}")
    else:
        for column, name in enumerate(("leakbench", "chipwhisperer")):
            steps = zip(marks, list(marks)[1:], strict=False)
            each = ((marks[b][column] - marks[a][column]) / (b - a) / 1e6 for a, b in steps)
            fifths, last = ", ".join(f"{ms:.2f}" for ms in each), max(marks)
            mean = (marks[last][column] - marks[1][column]) / (last - 1) / 1e6
            print(f"  {name}, CPU ms per trace: {mean:.2f}; in each fifth: {fifths}")
    return [path.read_bytes() for path in sorted((out / "dataset").glob("*.h5"))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign", nargs="?", default="gadgets/secand")
    parser.add_argument("--traces", type=int, default=2500, help="for each fixed value")
    parser.add_argument("--calm", action="store_true", help="only time the calm run")
    arguments, same = parser.parse_args(), True
    account(Scope, ("write", "read", "arm", "capture", "is_locked", "trigger_count"), "scope")
    account(Handle, ("controlRead", "controlWrite", "bulkRead", "bulkWrite"), "board")
    for target in TARGETS:
        with tempfile.TemporaryDirectory() as folder:
            calm, *stormy = (
                capture(arguments.campaign, target, arguments.traces, Path(folder, str(c)), c)
                for c in ((0,) if arguments.calm else (0, CHANCE))
            )
        if stormy:
            same &= calm == stormy[0] != []
            print(f"  the {len(calm)} shards are {'identical' if same else 'DIFFERENT'}")
    return int(not same)


if __name__ == "__main__":
    sys.exit(main())
