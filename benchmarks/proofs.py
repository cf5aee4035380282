"""Measures the prover, and writes the tables of docs/results/proofs.md. Times are CPU seconds."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial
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
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import RunOptions
from leakbench.workflows.loading import bench_of, load
from leakbench.workflows.prove.options import ProofOptions
from leakbench.workflows.prove.proof import _settle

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
MOST_CYCLES = 30_000
VERDICTS = ("Proved", "Refuted", "Undecided")
RULES = {
    "Absorption": "A uniform bit absorbs what all its uses add to it",
    "Substitution": "A uniform bit absorbs what its first use adds to it",
    "Permutation": "A permutation of a uniform number is uniform",
    "Factoring": "Two products with a common factor become one",
    "ProductsInASum": "Two such products are added to a sum one at a time",
    "RepeatedLanes": "One lane stands for others",
    "Families": "Many sets hold together",
    "Counting": "All cases are counted",
}
STUCK_BITS = """
extends = {}
firmware.defines.leakbench_random_word = "stuck_bits"
randomness = {{ word = "stuck_bits", bits = {{ stuck_bits = 28 }} }}
"""


def is_full(options: argparse.Namespace) -> bool:
    return options.programs >= 10_000 and not options.files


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
    rules = [(RULES[name], *map(int, row)) for name, *row in rows if name in RULES]
    publish("proofs", "Rules at work", [("Rule", *VERDICTS), *sorted(rules)], is_full(options))
    rows = [row for row in rows if row[0] not in RULES]
    counts = [[int(cell) for cell in row[3:]] for row in rows]
    yield "Property", "Order", "Sharing", *VERDICTS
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


def verdict_where_it_leaks(campaign: Path, traces: int, limit: float) -> str | None:
    """The prover's own, without the short test that would overrule a wrong proof."""
    bench = bench_of(load(campaign, traces=traces))
    report = run_emulated(RunOptions(campaign=bench.campaign, jobs=1), bench)
    if report.verdict != "leak":
        return None
    order = min(finding.order for finding in report.findings)
    asked = ProofOptions(order=order, public="fixed", time_limit=limit)
    blank = leakbench.ProofReport(
        campaign=report.campaign,
        settings=report.settings,
        firmware=report.firmware,
        order=order,
        property="probing",
    )
    proof, gaps = _settle(bench, asked, blank)
    verdict = "Refuted" if proof.findings else "Undecided" if gaps else "Proved"
    print(f"{time.process_time():4.0f} s {report.campaign}: {verdict}", file=sys.stderr, flush=True)
    if verdict == "Proved":
        sys.exit("the prover is unsound")
    return verdict


def leaks(options: argparse.Namespace) -> Rows:
    gated: dict[str, Any] = {}
    for baseline in (ROOT / ".ci").glob("baseline-*.toml"):
        gated |= tomllib.loads(baseline.read_text())["campaigns"]
    files = {f"unmasked/{p.stem}": p for p in (ROOT / ".ci/unmasked").iterdir()}
    files.update(bundled_files())
    leaking = [
        (files[name], each["traces"]) for name, each in gated.items() if each["verdict"] == "leak"
    ]
    yield "Campaigns", "Tested", "Leak", *VERDICTS
    with tempfile.TemporaryDirectory() as folder:
        weakened = []
        for name, each in gated.items():
            if each["verdict"] == "pass" and each["random_bytes"] and each["cycles"] <= MOST_CYCLES:
                path = Path(folder, f"{name.replace('/', '-')}.toml")
                weakened.append((path, options.traces))
                path.write_text(STUCK_BITS.format(json.dumps(str(files[name]))))
        for title, runs in (
            ("As bundled", leaking),
            ("With four bits of each mask stuck at 0", weakened),
        ):
            verdicts = Counter(verdict_where_it_leaks(*run, options.leak_limit) for run in runs)
            yield title, len(runs), len(runs) - verdicts[None], *map(verdicts.__getitem__, VERDICTS)


def verdict_on(campaign: Path, options: argparse.Namespace) -> str:
    """Under the model that the library is hardened for."""
    limit = options.limit if campaign.match(LEFTOVERS) else options.short_limit
    report = leakbench.prove(campaign, model=MODEL, public="fixed", time_limit=limit)
    if outside_the_control(report.findings):
        return "refuted"
    return "undecided" if any(isinstance(x.kind, Gap) for x in report.reasons) else "proved"


def worst(verdicts: Iterable[str]) -> str:
    result = "proved"
    for verdict in verdicts:
        if verdict == "refuted":
            return verdict
        result = result if verdict == "proved" else verdict
    return result


def clearing(options: argparse.Namespace) -> Rows:
    yield "File", "As it is", "Deletions refuted", "Undecided", "Proved"
    with tempfile.TemporaryDirectory() as folder:
        root, judge = Path(folder), partial(verdict_on, options=options)
        judge_intact = cache(judge)
        for name in COPIED:
            shutil.copytree(ROOT / name, root / name)
        for path in (path for name in HARDENED for path in sorted((root / name).rglob("*.*"))):
            if path.name in CAMPAIGNS and path.name in (options.files or CAMPAIGNS):
                campaigns = [root / file for file in (OVERWRITES, *campaigns_of(path), LEFTOVERS)]
                intact, verdicts = worst(map(judge_intact, campaigns)), Counter[str]()
                for deletion in deletions(path):
                    with deletion.applied():
                        verdict = worst(map(judge, campaigns))
                    print(f"{deletion}: {verdict}", file=sys.stderr, flush=True)
                    verdicts[verdict] += 1
                counts = (verdicts[each] for each in ("refuted", "undecided", "proved"))
                yield f"`{path.name}`", intact, *counts


TABLES = {
    "programs": ("Random programs", random_programs),
    "functions": ("ML-KEM's functions", functions),
    "properties": ("Properties at higher orders", properties),
    "decapsulation": ("The whole decapsulation", decapsulation),
    "leaks": ("Campaigns that leak", leaks),
    "clearing": ("Deleting the clearing instructions", clearing),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--limit", type=float, default=300, help="seconds for a proof")
    parser.add_argument("--short-limit", type=float, default=10, help="for Keccak and deletions")
    parser.add_argument("--leak-limit", type=float, default=3, help="for a campaign that leaks")
    parser.add_argument(
        "--traces", type=int, default=1_000, help="to find that a weakened one does"
    )
    parser.add_argument("--programs", type=int, default=10_000)
    parser.add_argument("--files", nargs="*", help="delete only in these, such as b2a.S")
    options = parser.parse_args()
    heading, rows = TABLES[options.table]
    publish("proofs", heading, rows(options), is_full(options))


if __name__ == "__main__":
    main()
