"""Deletes each clearing instruction in turn, and looks for the leak under the strict model.

A clearing instruction is a line that starts with `wipe`, or whose comment starts with "clears:".
A line in a macro is deleted wherever the macro is used, and each `store_share` also becomes a plain
store by itself. Exits with 1 if a deletion goes unnoticed. Without arguments, this writes its
table in docs/results/mlkem.md.
"""

import argparse
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from result_tables import publish

import leakbench
from leakbench.results.findings import Finding

ROOT = Path(__file__).parent.parent
COPIED = ["firmware", "configs", "tests/firmware/leftovers"]
HARDENED = [
    "firmware/lib/masked",
    "firmware/lib/keccak",
    "firmware/lib/mlkem",
    "firmware/examples/papers",
]
MODEL = "cortex-m4-strict"
UNNOTICED = "Nothing"
LEFTOVERS = "tests/firmware/leftovers/leftovers.toml"
OVERWRITES = "tests/firmware/leftovers/overwrites.toml"
REPEATS = "tests/firmware/leftovers/repeats.toml"

# The campaigns that run each file, cheapest first.
CAMPAIGNS = {
    "hardening.inc": ["gadgets/secand", "mlkem/select", "mlkem/tomsg-heinz"],
    "boolean.S": [
        "gadgets/secand",
        "mlkem/select",
        "mlkem/compare",
        "mlkem/tomsg",
        "mlkem/publish",
    ],
    "one_side.S": ["gadgets/random-mod-q"],
    "bitslice.S": ["mlkem/tomsg-heinz"],
    "a2b.S": ["mlkem/tomsg-scaled", "mlkem/tomsg-heinz"],
    "b2a.S": ["mlkem/frommsg", REPEATS, "mlkem/cbd"],
    "permutation.S": ["gadgets/keccak"],
    "ntt.S": ["mlkem/ntt", "mlkem/invntt"],
    "arithmetic.S": ["mlkem/sub", "mlkem/reduce", "mlkem/basemul"],
    "parts.S": ["mlkem/a2b-table", "mlkem/frommsg-heinz"],
}


@dataclass(frozen=True)
class Deletion:
    path: Path
    line: int
    instruction: str
    replacement: str = ""

    def __str__(self) -> str:
        return f"{self.path.name}:{self.line} {self.instruction}"

    @contextmanager
    def applied(self) -> Iterator[None]:
        original = self.path.read_text()
        lines = original.splitlines()
        lines[self.line - 1] = self.replacement
        self.path.write_text("\n".join([*lines, ""]))
        try:
            yield
        finally:
            self.path.write_text(original)


def deletions(path: Path) -> Iterator[Deletion]:
    in_definition = False
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if line.startswith((".macro", ".endm")):
            in_definition = line.startswith(".macro wipe")
        label, instruction = re.findall(r"^(\d:|)\s*(.*?)\s*(?:/\*.*)?$", line)[0]
        if instruction.startswith("store_share"):
            share, *place = instruction.removeprefix("store_share ").split(", ")
            plain = f"{label} str {share}, [{', #'.join(place)}]"
            yield Deletion(path, number, instruction, plain)
        if in_definition or not (instruction.startswith("wipe") or "/* clears:" in line):
            continue
        if instruction.startswith("wipe_all"):
            registers = instruction.removeprefix("wipe_all ").split(", ")
            for register in registers:
                others = ", ".join(other for other in registers if other != register)
                yield Deletion(path, number, f"wipe {register}", f"{label} wipe_all {others}")
        else:
            yield Deletion(path, number, instruction, label)


def campaigns_of(path: Path) -> list[str]:
    return [name if name == REPEATS else f"configs/{name}.toml" for name in CAMPAIGNS[path.name]]


def outside_the_control(findings: Iterable[Finding]) -> list[Finding]:
    return [each for each in findings if not each.location or each.location.function != "control"]


def complaint(campaign: Path, traces: int) -> tuple[str, str] | None:
    """Its kind, and its details."""
    report = leakbench.run(campaign, traces=traces, model=MODEL, jobs=1)
    if report.reason:
        return "No verdict", f"{report.campaign}: {report.reason.partition(':')[0]}"
    leaks = [(each.max_abs_t, each.effect) for each in outside_the_control(report.findings)]
    if not leaks:
        return None
    t, effect = max(leaks)
    return f"A leak within {traces:,} traces", f"{report.campaign}: {effect}, t = {t:.0f}"


def symptom(deletion: Deletion, root: Path, traces: int) -> tuple[str, str]:
    """What the first campaign to notice says. Each is run briefly before any is run in full."""
    files = campaigns_of(deletion.path)
    runs = [(file, 2_000) for file in [*files, LEFTOVERS, OVERWRITES]] + [
        (file, traces) for file in files
    ]
    with deletion.applied():
        for file, count in runs:
            if found := complaint(root / file, count):
                return found
    return UNNOTICED, ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="only these, such as b2a.S")
    parser.add_argument("--traces", type=int, default=100_000, help="the most for one campaign")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in COPIED:
            shutil.copytree(ROOT / name, root / name)
        paths = [path for name in HARDENED for path in sorted((root / name).rglob("*.*"))]
        paths = [path for path in paths if path.suffix in (".S", ".inc")]
        paths = [path for path in paths if path.name in (options.files or [path.name])]
        wanted = [deletion for path in paths for deletion in deletions(path)]
        used = {file for each in wanted for file in campaigns_of(each.path)}
        for file in sorted({*used, LEFTOVERS, OVERWRITES}):
            if found := complaint(root / file, 2_000):
                sys.exit(f"with nothing deleted: {found[1]}")
        kinds = Counter({UNNOTICED: 0})
        for deletion in wanted:
            kind, details = symptom(deletion, root, options.traces)
            kinds[kind] += 1
            print(f"{deletion!s:56} {kind}. {details}", flush=True)
    table = [("What showed", "Deletions"), *kinds.most_common()]
    publish("mlkem", "Deleting the clearing instructions", table, is_full=not sys.argv[1:])
    return int(kinds[UNNOTICED] > 0)


if __name__ == "__main__":
    sys.exit(main())
