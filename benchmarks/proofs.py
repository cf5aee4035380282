"""Measures the prover, and writes the tables of docs/results/proofs.md. Times are CPU seconds."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from delete_clearing import (
    CAMPAIGNS,
    COPIED,
    HARDENED,
    LEFTOVERS,
    MODEL,
    OVERWRITES,
    ROOT,
    campaigns_of,
    deletions,
    outside_the_control,
)
from result_tables import publish

import leakbench
from leakbench.capture.campaign.catalogue import bundled_files
from leakbench.results.reasons import Gap

Rows = Iterator[tuple[object, ...]]
WITH_KECCAK = ["mlkem/hash-g", "mlkem/hash-j", "mlkem/prf"]
WHOLE = ("mlkem/decaps", "mlkem/encaps", "mlkem/keygen")
CLAIMS = [
    ("orders/secand", "pini"),
    ("orders/refresh", "sni"),
    ("orders/refresh-message", "sni"),
    ("orders/refresh-mod-q", "sni"),
    ("orders/secadd", "pini"),
]


def timed(campaign: str | Path, **options: Any) -> tuple[leakbench.ProofReport, str]:
    started = time.process_time()
    report = leakbench.prove(campaign, **options)
    return report, f"{time.process_time() - started:.1f}"


def outcome(report: leakbench.ProofReport) -> str:
    if report.verdict != "undecided":
        return report.verdict
    stops = [reason.facts.get("obstacle", reason.kind) for reason in report.reasons]
    return f"undecided: {', '.join(dict.fromkeys(stops))}"


def random_programs(options: argparse.Namespace) -> Rows:
    command = ["cargo", "test", "--release", "-q", "-p", "leakbench-prover"]
    printed = subprocess.run(
        [*command, "--", "--nocapture", "no_verdict"],
        cwd=ROOT / "engine",
        env=os.environ | {"PROGRAMS": str(options.programs)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout
    rows = [line.strip("| ").split(" | ") for line in printed.splitlines() if line[:2] == "| "]
    counts = [[int(cell) for cell in row[3:]] for row in rows]
    yield "Property", "Order", "Sharing", "Proved", "Refuted", "Undecided"
    yield from ((row[0].lower(), *row[1:3], *each) for row, each in zip(rows, counts, strict=True))
    yield "All", "", "", *map(sum, zip(*counts, strict=True))


def functions(options: argparse.Namespace) -> Rows:
    yield "Campaign", "Verdict", "Steps", "Probes", "Seconds"
    for name in bundled_files():
        if name.startswith("mlkem/") and not name.startswith(WHOLE):
            limit = options.short_limit if name in WITH_KECCAK else options.limit
            report, seconds = timed(name, public="fixed", time_limit=limit)
            yield f"`{name}`", outcome(report), report.steps, report.probes, seconds


def properties(options: argparse.Namespace) -> Rows:
    yield "Campaign", "Property", "Shares", "Verdict", "Sets", "Seconds"
    for name, claim in CLAIMS:
        for shares in (3, 4):
            asked = {"shares": shares, "order": shares - 1, "property": claim}
            report, seconds = timed(name, model="value", time_limit=options.limit, **asked)
            yield f"`{name}`", claim, shares, outcome(report), report.sets, seconds


def decapsulation(options: argparse.Namespace) -> Rows:
    report, seconds = timed("mlkem/decaps", public="fixed", time_limit=options.limit)
    print(report.reason, *(each.probes[0].location for each in report.undecided[:3]), sep="\n")
    mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    yield "Verdict", "Steps", "Sets", "Sets proved", "Seconds", "MiB"
    yield outcome(report), report.steps, report.sets, report.sets_proved, seconds, mebibytes


def verdict_of(path: Path, root: Path, limit: float) -> str:
    """Of all the campaigns that run this file, under the model that it is hardened for."""
    verdict = "proved"
    for file in [OVERWRITES, *campaigns_of(path), LEFTOVERS]:
        report = leakbench.prove(root / file, model=MODEL, public="fixed", time_limit=limit)
        if outside_the_control(report.findings):
            return "refuted"
        if any(isinstance(reason.kind, Gap) for reason in report.reasons):
            verdict = "undecided"
    return verdict


def clearing(options: argparse.Namespace) -> Rows:
    yield "File", "As it is", "Deletions refuted", "Undecided", "Proved"
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in COPIED:
            shutil.copytree(ROOT / name, root / name)
        for path in (path for name in HARDENED for path in sorted((root / name).rglob("*.*"))):
            if path.name in CAMPAIGNS and path.name in (options.files or CAMPAIGNS):
                intact, verdicts = verdict_of(path, root, options.short_limit), Counter[str]()
                for deletion in deletions(path):
                    with deletion.applied():
                        verdict = verdict_of(path, root, options.short_limit)
                    print(f"{deletion}: {verdict}", file=sys.stderr, flush=True)
                    verdicts[verdict] += 1
                counts = (verdicts[each] for each in ("refuted", "undecided", "proved"))
                yield f"`{path.name}`", intact, *counts


TABLES = {
    "programs": ("Random programs", random_programs),
    "functions": ("ML-KEM's functions", functions),
    "properties": ("Properties at higher orders", properties),
    "decapsulation": ("The whole decapsulation", decapsulation),
    "clearing": ("Deleting the clearing instructions", clearing),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--limit", type=float, default=300, help="seconds for a proof")
    parser.add_argument("--short-limit", type=float, default=20, help="for Keccak and deletions")
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--files", nargs="*", help="delete only in these, such as b2a.S")
    options = parser.parse_args()
    heading, rows = TABLES[options.table]
    publish("proofs", heading, rows(options), options.programs >= 10_000)


if __name__ == "__main__":
    main()
