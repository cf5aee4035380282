"""Writes the tables of docs/results/mlkem.md. Exits with 1 if any verdict is not as expected.

functions   each function under cortex-m4-strict, from both compilers: those of the KEM with
            1,000,000 traces, and the others with 100,000
whole       each whole operation under cortex-m4-strict, with 100,000 traces
papers      the experiments of Heinz et al. and of Bos et al., which docs/mlkem.md sums up

With any option but --jobs, a table is only printed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from result_tables import publish

import leakbench

CONTROL = "mlkem/compare-noise-control"
HEINZ = [
    *("invntt", "sub", "basemul", "reduce"),
    *("tomsg-heinz", "frommsg-heinz", "compare-heinz", "cbd-heinz"),
]
BOS = ["tomsg", "compare-bos"]
WHOLE = ("mlkem/keygen", "mlkem/encaps", "mlkem/decaps")
PAPERS_ONLY = ("-heinz", "-bos", "/tomsg", "/a2b-table")
STRICT = {"model": "cortex-m4-strict"}
NEAR_PAIRS = {"bivariate": True, "max_distance": 16}


@dataclass(frozen=True)
class Experiment:
    campaign: str
    traces: int
    expected: str = "pass"
    note: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def experiments(suite: str) -> Iterator[Experiment]:
    names = sorted(name for name in leakbench.bundled_campaigns() if name.startswith("mlkem/"))
    whole = [name for name in names if name.startswith(WHOLE)]
    if suite == "whole":
        for name in [*whole, "faults/decaps-hardened"]:
            yield Experiment(name, 100_000, options=STRICT)
    elif suite == "functions":
        for name in ["gadgets/keccak", *(n for n in names if n not in (*whole, CONTROL))]:
            traces = 100_000 if name.endswith(PAPERS_ONLY) else 1_000_000
            yield Experiment(name, traces, options=STRICT)
    else:
        yield from (Experiment(f"mlkem/{name}", 100_000, note="Heinz") for name in HEINZ)
        for name in BOS:
            yield Experiment(f"mlkem/{name}", 1_000, "leak", "Bos, masks off", {"masks_off": True})
            yield Experiment(f"mlkem/{name}", 100_000, note="Bos")
            yield Experiment(f"mlkem/{name}", 10_000, "leak", "Bos, order 2", {"orders": [2]})
            yield Experiment(f"mlkem/{name}", 2_000, "leak", "Bos, pairs", NEAR_PAIRS)
        yield Experiment("mlkem/compare-noise", 100_000, note="fixed-plus-noise")
        yield Experiment(CONTROL, 2_000, "leak", "fixed-plus-noise")


COLUMNS: dict[str, Callable[[leakbench.Report], str]] = {
    "Traces": lambda report: f"{report.traces:,} x {report.fixed_values}",
    "Verdict": lambda report: report.verdict,
    "Cycles": lambda report: f"{report.cycles:,.0f}",
    "Random bytes": lambda report: f"{report.random_bytes:,.0f}",
    "max t": lambda report: ", ".join(f"{test.max_abs_t:.1f}" for test in report.tests),
    "Threshold": lambda report: f"{report.tests[0].threshold:.1f}" if report.tests else "",
    "Stack bytes": lambda report: f"{report.stack_bytes:,}",
}
# Each suite's heading in the page, compilers and columns.
SUITES = {
    "functions": ("Each function", ["clang", "gcc"], ["Traces", "Cycles", "Random bytes", "max t"]),
    "whole": (
        "Whole operations",
        ["clang"],
        ["Traces", "Cycles", "Random bytes", "Stack bytes", "max t", "Threshold"],
    ),
    "papers": ("", ["clang"], ["Traces", "Cycles", "Random bytes", "max t", "Threshold"]),
}


def row(
    experiment: Experiment, reports: Sequence[leakbench.Report], columns: list[str]
) -> list[str]:
    """A cell has a figure for each compiler, or one if they agree."""
    name = f"`{experiment.campaign}`" + f", {experiment.note}" * bool(experiment.note)
    return [name, *(" / ".join(dict.fromkeys(map(COLUMNS[c], reports))) for c in columns)]


def surprise(report: leakbench.Report) -> str:
    leaks = sorted({f"{f.term} in {f.location.function}" for f in report.findings if f.location})
    return f"{report.campaign}: {report.verdict}. {report.reason or '; '.join(leaks[:4])}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=list(SUITES))
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as cbd or decaps-512")
    parser.add_argument("--compiler", nargs="+", choices=["clang", "gcc"])
    parser.add_argument("--model")
    parser.add_argument("--traces", type=int, default=sys.maxsize, help="the most for any run")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    wanted = {each.campaign.partition("/")[2] for each in experiments(options.suite)}
    if unknown := set(options.only or ()) - wanted:
        parser.error(f"not in this suite: {', '.join(sorted(unknown))}")

    heading, compilers, columns = SUITES[options.suite]
    compilers, columns = options.compiler or compilers, ["Verdict", *columns]
    surprises: list[str] = []

    def rows() -> Iterator[list[str]]:
        yield ["Campaign", *columns]
        for each in experiments(options.suite):
            if each.campaign.partition("/")[2] in (options.only or wanted):
                traces = min(each.traces, options.traces)
                settings = {"jobs": options.jobs, **each.options}
                settings |= {"model": options.model} if options.model else {}
                reports = [
                    leakbench.run(each.campaign, traces=traces, compiler=compiler, **settings)
                    for compiler in compilers
                ]
                surprises.extend(surprise(r) for r in reports if r.verdict != each.expected)
                yield row(each, reports, columns)

    changed = options.only or options.compiler or options.model or options.traces < sys.maxsize
    publish("mlkem", heading, rows(), is_full=bool(heading) and not changed)
    sys.stderr.writelines(f"{line}\n" for line in surprises)
    return int(bool(surprises))


if __name__ == "__main__":
    sys.exit(main())
