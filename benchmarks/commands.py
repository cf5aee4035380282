"""The CPU time of whole commands.

start  a second run of a small gadget, beside another version
gate   a gate over the six ML-KEM decapsulations when nothing has changed, likewise
long   runs of 1,000,000 traces, beside the engine alone on inputs that are already drawn
"""

import argparse
import resource
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.workers import Workers
from leakbench.workflows.loading import bench_of, load

OURS = [sys.executable, "-m", "leakbench"]
SUFFIXES = ("", "-512", "-1024", "-corrupted", "-f4-rng", "-round3")
# A cached gate's time hardly depends on the traces.
GATE = ["gate", *(f"mlkem/decaps{x}" for x in SUFFIXES), "--traces", "256", "--baseline", "b.toml"]
START = ["run", "gadgets/secand", "--traces", "10000"]
LONG = ("gadgets/secand", "mlkem/ntt", "mlkem/tomsg")
LONG_TRACES, ENGINE_TRACES = 1_000_000, 200_000


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def repeated(
    arguments: list[str], at_first: list[str], peer: Path | None, scratch: Path, rounds: int
) -> None:
    programs = {"ours": OURS} | ({"peer": [str(peer.resolve())]} if peer else {})
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    for name, program in programs.items():
        (scratch / name).mkdir(exist_ok=True)
        cpu_seconds([*program, *arguments, *at_first], scratch / name)
    for _ in range(rounds):
        for name, program in programs.items():
            seconds[name].append(cpu_seconds([*program, *arguments], scratch / name))
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, median in medians.items():
        print(f"{arguments[0]}, {name}: {median:.2f} s, {median / medians['ours']:.1f} times ours")


def engine_seconds(name: str) -> float:
    """For `LONG_TRACES` of each fixed value, scaled up from fewer."""
    bench, seconds = bench_of(load(name)), 0.0
    with Workers(1) as workers, closing(Acquisition(bench, workers, ENGINE_TRACES, 1)) as run:
        for group, batch in run.batches(run.pilot()):
            job = run.emulator.job(run.emulator.as_tested(batch), [])
            started = time.thread_time()
            run.emulator.program.fold(job, run.tally, group)
            seconds += time.thread_time() - started
    return seconds * LONG_TRACES / ENGINE_TRACES


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=["start", "gate", "long"])
    parser.add_argument("--peer", type=Path, help="the command of another version")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if options.suite != "long":
            arguments, at_first = (START, []) if options.suite == "start" else (GATE, ["--update"])
            return repeated(arguments, at_first, options.peer, Path(folder), options.rounds)
        for name in LONG:
            before, arguments = engine_seconds(name), ["--traces", str(LONG_TRACES), "--jobs", "1"]
            whole = cpu_seconds([*OURS, "run", name, *arguments], Path(folder))
            engine = (before + engine_seconds(name)) / 2  # a shared machine's speed drifts
            print(f"{name}: {whole:.1f} s, {engine / whole:.0%} of the engine's rate")
    return None


if __name__ == "__main__":
    main()
