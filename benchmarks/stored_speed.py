"""`leakbench analyze` on files of two sizes: its time and memory, beside the kernel's time.

The files are int16 traces in a temporary folder (set TMPDIR), written just before and so in the
page cache if they fit. The command runs on one thread; each time is the best of several rounds.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from leakbench.analysis.sums import Moments

SAMPLES, BLOCK = 5000, 20_000
GIGABYTE = 10**9 // (2 * SAMPLES)


def write(folder: Path, count: int, block: NDArray[np.int16]) -> list[str]:
    header = {"descr": "<i2", "fortran_order": False, "shape": (count, SAMPLES)}
    with (folder / "traces.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, BLOCK):
            block[: count - start].tofile(file)
        os.fsync(file.fileno())  # or writing back would compete with the measurement
    np.save(folder / "classes.npy", np.random.default_rng(2).integers(0, 2, count, np.uint8))
    return [str(folder / "traces.npy"), "--labels", str(folder / "classes.npy")]


def command(arguments: list[str]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the peak resident MiB."""
    # A child's peak starts at its parent's size, so the command's parent is a bare interpreter.
    script = (
        "import resource, subprocess, sys, time; start = time.perf_counter()\n"
        "assert subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode == 0\n"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN)\n"
        "print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"
    )
    analyze = [sys.executable, "-m", "leakbench", "analyze", "--jobs", "1", *arguments]
    wall, cpu, peak = subprocess.check_output([sys.executable, "-c", script, *analyze]).split()
    return float(wall), float(cpu), float(peak)


def kernel(block: NDArray[np.int16], order: int) -> float:
    """CPU seconds for each trace in memory."""
    classes, started = np.random.default_rng(3).integers(0, 2, BLOCK), time.process_time()
    sums = Moments(SAMPLES, order)
    for _ in range(5):
        sums.add(block, classes)
    return (time.process_time() - started) / (5 * BLOCK)


@click.command(help=__doc__)
@click.option("--gigabytes", default=10, show_default=True, help="The larger size; the other is 1.")
@click.option("--rounds", default=3, show_default=True)
def main(gigabytes: int, rounds: int) -> None:
    noise = np.random.default_rng(1).standard_normal((BLOCK, SAMPLES), np.float32)
    block = (20 * noise + 512).astype(np.int16)
    columns = "orders", "GB", "wall s", "CPU s", "peak MiB", "kernel s", "over kernel"
    click.echo("".join(f"{column:>12}" for column in columns))
    start_up: dict[int, float] = {}
    for count in (1000, GIGABYTE, gigabytes * GIGABYTE):
        with tempfile.TemporaryDirectory() as folder:
            data = [*write(Path(folder), count, block), "--out", folder]
            for order, orders in ((1, "1"), (3, "1,2,3")):
                runs = [
                    (*command([*data, "--order", orders]), kernel(block, order))
                    for _ in range(rounds)
                ]
                wall, cpu, peak, each = np.min(runs, axis=0)
                ratio = (cpu - start_up.setdefault(order, cpu)) / (each * count)
                figures = count / GIGABYTE, wall, cpu, peak, each * count, ratio
                click.echo(f"{orders:>12}" + "".join(f"{figure:>12.2f}" for figure in figures))
    click.echo("over kernel: CPU time less that of the smallest file, which is start-up")


if __name__ == "__main__":
    main()
