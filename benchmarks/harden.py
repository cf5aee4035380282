"""Writes the tables of docs/results/harden.md. Exits with 1 if any result is not as expected.

gadgets   the bundled plain C, and gadgets of the library, from both compilers
circuits  seeded random circuits that are sound as written, at each level and under both models
flawed    the same with one unsound line each, which must be named

With any option but --tables and --jobs, they are only printed.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

from harden_circuits import Pack, flawed_lines
from result_tables import publish

import leakbench

GADGETS = ["gadgets/secand-c", "orders/table-a2b", "orders/table-b2a", "orders/register-a2b"]
GADGETS += ["orders/threshold", "orders/hamming-weight"]
COMPILERS, LEVELS = ["clang", "gcc"], ["-O0", "-O1", "-O2", "-O3", "-Os"]
MODELS = ["cortex-m4", "cortex-m4-strict"]
CIRCUITS, FLAWED, TRACES, IN_A_FILE = 200, 20, 2000, 5
Row = Sequence[object]


class Tables:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch, self.surprises = options, scratch, 0

    def harden(self, campaign: str | Path, **options: Any) -> leakbench.HardenReport:
        out, own = self.scratch / "out", self.options
        return leakbench.harden(campaign, out, traces=own.traces, jobs=own.jobs, **options)

    def expect(self, holds: bool, what: object) -> bool:
        if not holds:
            self.surprises += 1
            print(f"unexpected: {what}", file=sys.stderr)
        return holds

    def gadgets(self) -> Iterator[Row]:
        builds = list(product(COMPILERS, MODELS))
        yield ["Campaign", *(f"{compiler}, `{model}`" for compiler, model in builds)]
        for name in GADGETS:
            reports = (self.harden(name, compiler=c, model=model) for c, model in builds)
            yield [f"`{name}`", *(self.cost(report) for report in reports)]

    def cost(self, report: leakbench.HardenReport) -> str:
        if not self.expect(report.verdict == "pass", report.campaign):
            return f"**{report.verdict}**"
        return f"{report.cycles_before:,.0f} to {report.cycles:,.0f}"

    def circuits(self) -> Iterator[Row]:
        yield ["Compiler", "Level", "Circuits", "Hardened", "Compiled again", "Median of cycles"]
        builds = list(product(COMPILERS, LEVELS))
        starts = range(0, self.options.circuits, IN_A_FILE)
        for number, (compiler, level) in enumerate(builds):
            reports, kinds = [], cycle(zip((2, 2, 2, 3), MODELS * 2, strict=True))
            for start, (shares, model) in zip(starts[number :: len(builds)], kinds, strict=False):
                pack = Pack(range(start, start + IN_A_FILE), shares, compiler, level)
                reports.append(self.harden(pack.write(self.scratch), model=model))
                self.expect(reports[-1].verdict == "pass", (pack, model))
            if passed := [report for report in reports if report.verdict == "pass"]:
                again = sum(any(f.compilation != "as given" for f in r.files) for r in reports)
                growth = statistics.median(r.cycles / r.cycles_before - 1 for r in passed)
                counts = (IN_A_FILE * count for count in (len(reports), len(passed), again))
                yield [compiler, f"`{level}`", *counts, f"{growth:+.0%}"]

    def flawed(self) -> Iterator[Row]:
        yield ["Compiler", "Circuits", "Exit status 1", "Line named", "Other causes"]
        for number, compiler in enumerate(COMPILERS):
            starts = range(CIRCUITS + 2 * number, CIRCUITS + self.options.flawed, 4)
            refused = named = others = 0
            for start, level in zip(starts, islice(cycle(LEVELS), len(starts)), strict=True):
                pack = Pack(range(start, start + 2), 2, compiler, level, is_flawed=True)
                report, lines = self.harden(pack.write(self.scratch)), flawed_lines(self.scratch)
                found = [c.location.line for c in report.causes if c.location]
                blamed = {
                    c.location.line for c in report.causes if c.location and c.kind == "algorithm"
                }
                self.expect(report.exit_status == 1 and lines <= blamed, (pack, found))
                refused += len(lines) * (report.exit_status == 1)
                named += len(lines & blamed)
                others += sum(line not in lines for line in found)
            yield [compiler, 2 * len(starts), refused, named, others]


def main() -> int:
    headings = {"gadgets": "Gadgets", "circuits": "Sound circuits", "flawed": "Unsound circuits"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=headings, default=list(headings))
    parser.add_argument("--circuits", type=int, default=CIRCUITS)
    parser.add_argument("--flawed", type=int, default=FLAWED)
    parser.add_argument("--traces", type=int, default=TRACES)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    is_full = (options.circuits, options.flawed, options.traces) == (CIRCUITS, FLAWED, TRACES)
    with tempfile.TemporaryDirectory() as scratch:
        tables = Tables(options, Path(scratch))
        for name in options.tables:
            publish("harden", headings[name], getattr(tables, name)(), is_full)
    return int(tables.surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
