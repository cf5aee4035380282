"""Writes the tables of docs/results/faults.md, from runs on the emulator.

estimates    the bikz of each scheme, before and after the expected number of zeros is known
safe-errors  the zeros that faults find in each target: plain, masked and shuffled
sizes        the same for the plain targets with every larger parameter set
signatures   whether a Dilithium signature shows a zeroed coefficient of s1 or s2; not emulated
unreliable   the same for Saber, with faults that land only some of the time
checks       the single skips that make a re-encryption check accept a bad ciphertext
lac          the key mismatch on LAC: with no check, with one, and with a skip in it

With --compiler gcc or another number of keys, they are only printed.
"""

import argparse
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit
from dilithium_signatures import changed_signatures
from key_mismatch import Recovery, Target, recover
from result_tables import publish

import leakbench
from leakbench.analysis.faults.security import SCHEMES, security_loss
from leakbench.capture.bench import Bench
from leakbench.capture.campaign.file import Campaign
from leakbench.configs.faults.keys import SPARE_BYTES
from leakbench.results.faults import FaultReport

Table = Iterator[list[object]]
"""The headings, and then the rows."""

SAFE_ERRORS = [
    *("ntru", "ntru-masked", "ntru-masked-fused", "ntru-shuffled"),
    *("saber", "saber-masked", "saber-shuffled"),
    *("dilithium", "dilithium-masked", "dilithium-shuffled"),
    *("kyber", "kyber-masked", "kyber-shuffled", "kyber-untransformed"),
]
NTRU_SETS = {"ntru-hps-677": (677, 2048), "ntru-hps-821": (821, 4096), "ntru-hrss-701": (701, 8192)}
# The campaign, the coefficients, the bits of one when packed, what it is drawn below, and eta.
UNPACKED_SETS = {
    "saber": ("saber", 768, 13, 256, []),
    "firesaber": ("saber", 1024, 13, 64, []),
    "dilithium3": ("dilithium", 1280, 4, 9, [4]),
    "dilithium5": ("dilithium", 1792, 3, 5, [2]),
    "ml-kem-768": ("kyber", 768, 12, 16, []),
    "ml-kem-1024": ("kyber", 1024, 12, 16, []),
}
UNRELIABLE = [
    *(("saber", 0.9, repeats) for repeats in (2, 4)),
    *(("saber", 0.5, repeats) for repeats in (2, 8)),
    ("saber", 0.2, 24),
    *((f"saber-{countermeasure}", 0.5, 8) for countermeasure in ("masked", "shuffled")),
]
DECAPS_C, TWICE_C = "decaps.c:1-9999", "masked_decaps_twice.c:1-9999"
# The campaign, what is searched, and the keys of [fault] that say so.
CHECKS: list[tuple[str, str, dict[str, Any]]] = [
    ("check", "all", {}),
    ("check-hardened", "all", {}),
    ("masked-check", "all", {}),
    ("masked-check-hardened", "all", {}),
    ("decaps", "ending", {}),
    ("decaps-hardened", "ending", {}),
    ("decaps", "calls", {"function": None, "lines": DECAPS_C}),
    ("decaps-hardened", "calls", {"function": None, "lines": [DECAPS_C, TWICE_C]}),
]
THESIS_BIKZ = {
    "lightsaber": "404.38, 292.05",
    "saber": "648.72, 462.57",
    "firesaber": "892.21, 613.26",
    "ntru-hps-509": "172.15, 95.53",
    "ntru-hps-677": "249.95, 146.20",
    "ntru-hps-821": "308.42, 183.35",
    "ntru-hrss-701": "236.30, 135.96",
    "dilithium2": "348.84, 192.84",
    "dilithium3": "499.65, 340.06",
    "dilithium5": "717.52, 411.13",
}
THESIS_QUERIES = {"lac-128": "896", "lac-192": "1920", "lac-256": "3355", "lac-128-checked": ""}
LAC_KEYS = 10
ZERO_HEADINGS = ["Faults", "Revealing", "Zeros found", "Wrong claims", "Bikz before", "After"]


@dataclass(frozen=True)
class Campaigns:
    folder: Path
    jobs: int | None
    lac_keys: int

    def fault(self, name: str, **table: Any) -> FaultReport:
        report = leakbench.fault(self.folder / f"{name}.toml", table=table, jobs=self.jobs)
        if report.verdict == "inconclusive":
            raise SystemExit(f"{name}: {report.reason}")
        return report

    def bench(self, name: str, seed: int = 1) -> Bench:
        return Bench.of(Campaign.load(name, self.folder / f"{name}.toml", {"seed": seed}))


def estimates(_: Campaigns) -> Table:
    yield ["Scheme", "Zeros", "Bikz before", "After", "Loss", "In the thesis"]
    for name, lwe in SCHEMES.items():
        # The thesis cuts Saber's fractions to 0.246 and 0.273, which takes one zero off each.
        fraction = {"lightsaber": 0.246, "saber": 0.273}.get(name, lwe.zero_probability)
        loss = security_loss(name, zeros := int(fraction * lwe.secrets))
        lost = 1 - loss.after / loss.before
        ours = f"{loss.before:.2f}", f"{loss.after:.2f}", f"{lost:.0%}"
        yield [name, zeros, *ours, THESIS_BIKZ.get(name, "")]


def _zeros(report: FaultReport) -> list[object]:
    assert report.safe_errors
    learned, bikz = report.safe_errors["learned"], report.safe_errors["bikz"]
    return [
        report.possible_faults,
        len(report.safe_errors["revealing"]),
        f"{learned['zeros']} of {learned['zeros_in_key']}",
        learned["wrong"],
        f"{bikz['before']:.1f}",
        f"{bikz['after']:.1f}",
    ]


def safe_errors(campaigns: Campaigns) -> Table:
    yield ["Campaign", *ZERO_HEADINGS]
    for name in SAFE_ERRORS:
        yield [name, *_zeros(campaigns.fault(name))]


def _larger_sets() -> Iterator[tuple[str, str, list[object], dict[str, Any]]]:
    """The scheme, its campaign, and the arguments and buffers that change."""
    data: dict[str, Any]
    for scheme, (n, q) in NTRU_SETS.items():
        data = {"f": {"type": f"i16[{n}]"}, "c": {"type": f"u16[{n}]", "below": q}}
        data["product"] = {"bits": q.bit_length() - 1}
        yield scheme, "ntru", ["product", "c", "f", n, q, 1], data
    for scheme, (name, n, bits, below, eta) in UNPACKED_SETS.items():
        data = {
            "s": {"type": f"i16[{n}]", "below": below},
            "packed": {"type": f"u8[{n * bits // 8 + SPARE_BYTES}]"},
            "unpacked": {"type": f"{'i32' if eta else 'u16'}[{n}]"},
        }
        yield scheme, name, ["unpacked", "packed", n, *eta], data


def sizes(campaigns: Campaigns) -> Table:
    yield ["Scheme", *ZERO_HEADINGS]
    for scheme, name, args, data in _larger_sets():
        content = {"extends": f"{name}.toml", "call": {"args": args}, "data": data}
        content["fault"] = {"safe_error": {"scheme": scheme}}
        (campaigns.folder / f"{scheme}-sized.toml").write_text(tomlkit.dumps(content))
        yield [scheme, *_zeros(campaigns.fault(f"{scheme}-sized"))]


def unreliable(campaigns: Campaigns) -> Table:
    yield ["Campaign", "Lands", "Repeats", *ZERO_HEADINGS]
    for name, probability, repeats in UNRELIABLE:
        report = campaigns.fault(name, probability=probability, repeats=repeats)
        yield [name, f"{probability:.0%}", repeats, *_zeros(report)]


def checks(campaigns: Campaigns) -> Table:
    yield ["Campaign", "Instructions", "Searched", "Skips", "Disclose", "Accept"]
    for name, searched, table in CHECKS:
        part = whole = campaigns.fault(name, **table)
        if part.findings:
            rule = "checks.py:decaps_accepts" if "decaps" in name else "checks.py:accepts"
            whole = campaigns.fault(name, **table, exploitable=rule)
        counts = _exploitable(part), _exploitable(whole)
        yield [name, part.instructions, searched, part.possible_faults, *counts]


def _exploitable(report: FaultReport) -> str:
    skips = sum(finding.faults for finding in report.findings)
    return f"{skips} at {len(report.findings)}" if skips else "0"


def _recoveries(runs: list[Recovery]) -> list[object]:
    queries = [run.queries for run in runs]
    error = f" ± {statistics.stdev(queries) / len(runs) ** 0.5:.0f}" if len(runs) > 1 else ""
    recovered = sum(run.right == run.coefficients for run in runs)
    return [f"{recovered} of {len(runs)}", f"{statistics.mean(queries):.0f}{error}"]


def lac(campaigns: Campaigns) -> Table:
    yield ["Campaign", "Skipped in each query", "Keys recovered", "Queries", "In the thesis"]
    for name, theirs in THESIS_QUERIES.items():
        benches = (campaigns.bench(name, seed + 1) for seed in range(campaigns.lac_keys))
        yield [name, "nothing", *_recoveries([recover(Target(bench)) for bench in benches]), theirs]
    checked = campaigns.bench("lac-128-checked")
    for finding in campaigns.fault("lac-128-checked", exploitable="lac.py:accepts").findings:
        skipped = f"`{finding.location.instruction}` in `{finding.location.function}`"
        recovery = recover(Target(checked, int(finding.example)))
        yield ["lac-128-checked", skipped, *_recoveries([recovery]), ""]
    hardened = campaigns.fault("lac-128-hardened")
    found = f"{hardened.faults['exploitable']} of {hardened.possible_faults:,} skips disclose"
    yield ["lac-128-hardened", found, "", "", ""]


SUITES: dict[str, tuple[str, Callable[[Campaigns], Table]]] = {
    "estimates": ("Security loss", estimates),
    "safe-errors": ("Zeros of a key", safe_errors),
    "sizes": ("Larger parameter sets", sizes),
    "signatures": ("Dilithium's s2", lambda _: changed_signatures()),
    "unreliable": ("Faults that do not always land", unreliable),
    "checks": ("Skips in a re-encryption check", checks),
    "lac": ("Key mismatch on LAC", lac),
}


def copy_for(compiler: str, root: Path) -> None:
    """`fault` takes its compiler from the campaign, so this edits a copy."""
    for name in ("firmware", "configs"):
        shutil.copytree(Path(__file__).parent.parent / name, root / name)
    for path in root.glob("configs/*/*.toml"):
        table = "[firmware]\n"
        path.write_text(path.read_text().replace(table, f'{table}compiler = "{compiler}"\n'))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=list(SUITES), default=list(SUITES))
    parser.add_argument("--compiler", choices=["clang", "gcc"], default="clang")
    parser.add_argument("--lac-keys", type=int, default=LAC_KEYS, help="for each level")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if options.lac_keys < 1:
        parser.error("--lac-keys should be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        copy_for(options.compiler, Path(folder))
        campaigns = Campaigns(Path(folder, "configs", "faults"), options.jobs, options.lac_keys)
        is_full = (options.compiler, options.lac_keys) == ("clang", LAC_KEYS)
        for heading, suite in map(SUITES.__getitem__, options.only):
            publish("faults", heading, suite(campaigns), is_full)


if __name__ == "__main__":
    main()
