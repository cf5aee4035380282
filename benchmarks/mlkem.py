"""The long emulated runs behind docs/mlkem.md. Exits with 1 if any verdict is not as expected.

functions   each function, with 1,000,000 traces for each fixed value
decaps      each whole decapsulation, with 100,000 traces
papers      the experiments of Heinz et al. and of Bos et al.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import leakbench

ROOT = Path(__file__).parent.parent
CONTROL = "mlkem/compare-noise-control"
HEINZ = [
    *("invntt", "sub", "basemul", "reduce"),
    *("tomsg-heinz", "frommsg-heinz", "compare-heinz", "cbd-heinz"),
]
BOS = ["tomsg", "compare-bos"]
NEAR_PAIRS = {"bivariate": True, "max_distance": 16}


@dataclass(frozen=True)
class Experiment:
    campaign: str
    traces: int
    expected: str = "pass"
    note: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def experiments(suite: str) -> Iterator[Experiment]:
    names = [name for name in leakbench.bundled_campaigns() if name.startswith("mlkem/")]
    if suite == "decaps":
        yield from (Experiment(name, 100_000) for name in names if "decaps" in name)
    elif suite == "functions":
        names = [name for name in names if "decaps" not in name and name != CONTROL]
        yield from (Experiment(name, 1_000_000) for name in ["gadgets/keccak", *names])
    else:
        yield from (Experiment(f"mlkem/{name}", 100_000, note="Heinz") for name in HEINZ)
        for name in BOS:
            yield Experiment(f"mlkem/{name}", 1_000, "leak", "Bos, masks off", {"masks_off": True})
            yield Experiment(f"mlkem/{name}", 100_000, note="Bos")
            yield Experiment(f"mlkem/{name}", 10_000, "leak", "Bos, order 2", {"orders": [2]})
            yield Experiment(f"mlkem/{name}", 2_000, "leak", "Bos, pairs", NEAR_PAIRS)
        yield Experiment("mlkem/compare-noise", 100_000, note="fixed-plus-noise")
        yield Experiment(CONTROL, 2_000, "leak", "fixed-plus-noise")


def copy_for(compiler: str, root: Path) -> None:
    """A campaign names its compiler in its file, so this edits a copy."""
    for name in ("firmware", "configs"):
        shutil.copytree(ROOT / name, root / name)
    for path in root.glob("configs/*/*.toml"):
        table = "[firmware]\n"
        path.write_text(path.read_text().replace(table, f'{table}compiler = "{compiler}"\n'))


def row(experiment: Experiment, compiler: str, report: leakbench.Report) -> str:
    tests = ", ".join(f"{test.max_abs_t:.1f} / {test.threshold:.1f}" for test in report.tests)
    leaks = sorted({f"{f.term} in {f.location.function}" for f in report.findings if f.location})
    remark = "; ".join(leaks[:4]) if report.verdict != experiment.expected else experiment.note
    cells = [
        experiment.campaign,
        compiler,
        f"{report.traces:,} x {report.fixed_values}",
        f"{report.cycles:,.0f}",
        f"{report.random_bytes:,.0f}",
        tests,
        report.verdict,
        report.reason or remark,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=["functions", "decaps", "papers"])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="such as cbd or decaps-512")
    parser.add_argument("--compiler", nargs="+", choices=["clang", "gcc"], default=["clang"])
    parser.add_argument("--model", default="cortex-m4")
    parser.add_argument("--traces", type=int, default=sys.maxsize, help="the most for any run")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    wanted = {each.campaign.partition("/")[2] for each in experiments(options.suite)}
    if unknown := set(options.only or ()) - wanted:
        parser.error(f"not in this suite: {', '.join(sorted(unknown))}")

    print("| Campaign | Compiler | Traces | Cycles | Random bytes | max t / limit | Verdict | |")
    print("|---" * 8 + "|")
    surprises = 0
    for compiler in options.compiler:
        with tempfile.TemporaryDirectory() as folder:
            copy_for(compiler, Path(folder))
            for experiment in experiments(options.suite):
                if experiment.campaign.partition("/")[2] not in (options.only or wanted):
                    continue
                report = leakbench.run(
                    Path(folder, "configs", f"{experiment.campaign}.toml"),
                    traces=min(experiment.traces, options.traces),
                    model=options.model,
                    jobs=options.jobs,
                    **experiment.options,
                )
                surprises += report.verdict != experiment.expected
                print(row(experiment, compiler, report), flush=True)
    return int(surprises > 0)


if __name__ == "__main__":
    sys.exit(main())
