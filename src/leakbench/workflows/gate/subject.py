"""A campaign under the gate: built once, and run as often as the cache does not answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

from leakbench.capture.bench import Bench, check_repeatable
from leakbench.capture.campaign.tables import MAX_TRACES
from leakbench.capture.image.macros import is_assembly
from leakbench.common.progress import Progress
from leakbench.common.store import key_of
from leakbench.results.baseline import Entry, Proof
from leakbench.results.faults import FaultReport
from leakbench.results.proofs import ProofReport
from leakbench.results.report import Report
from leakbench.workflows.causes.places import Places
from leakbench.workflows.gate import identity, keys, references, report_folders
from leakbench.workflows.gate.cache import AnyReport, Cache, Locate, outline
from leakbench.workflows.gate.experiment import experiment_of
from leakbench.workflows.loading import with_test

LARGER = 4


class Subject:
    """Its reports are outlines. What runs or renders is imported late, as most gates do neither."""

    def __init__(
        self, bench: Bench, jobs: int, store: Cache | None, progress: Progress | None
    ) -> None:
        self.bench, self._jobs, self._store, self._progress = bench, jobs, store, progress
        self._locate: Locate = cache(bench.source_map.locate)
        self.cached = True
        """Whether no run so far needed the emulator."""

    @cached_property
    def _key(self) -> str:
        return keys.run_key(self.bench) if self._store else ""

    @cached_property
    def _places(self) -> str:
        return keys.places_key(self.bench) if self._store else ""

    def run(self, folder: Path | None) -> Report:
        """The ordinary run, whose whole report goes into `folder`."""
        store, key, name = self._store, self._key, self.bench.campaign.name
        stamp = key_of(key, self._places)
        if store and (report := self._stored(key)):
            report = cast(Report, replace(report, campaign=name))
            if not folder or report_folders.restore(
                folder, stamp, store, lambda: store.curves(key)
            ):
                return report
            if whole := store.with_bulk(key, self._places, self._locate, report):
                report_folders.write(folder, stamp, store, whole)
                return report
        check_repeatable(self.bench.campaign, self.bench.stimuli)
        whole = self._emulate(self.bench)
        if folder:
            report_folders.write(folder, stamp, store, whole)
        if store and whole.verdict != "inconclusive":
            store.put_bulk(key, self._places, whole)
        return self._kept(key, whole)

    def larger(self) -> Report:
        traces = min(LARGER * self.bench.campaign.tables.test.traces, MAX_TRACES)
        bench = with_test(self.bench, traces=traces)
        return self._remembered(key_of(self._key, "larger"), lambda: self._emulate(bench))

    def with_seed(self, seed: int) -> Report:
        def work() -> Report:
            return self._emulate(Bench.of(with_test(self.bench, seed=seed % 2**64).campaign))

        return self._remembered(key_of(self._key, "seed", seed), work)

    def inject(self) -> FaultReport:
        def work() -> FaultReport:
            from leakbench.workflows.faults.experiment import inject
            from leakbench.workflows.faults.options import FaultOptions

            self.cached = False
            return inject(
                FaultOptions(campaign=campaign, jobs=self._jobs, progress=self._progress),
                self.bench,
            )

        campaign = self.bench.campaign
        if campaign.tables.fault and campaign.tables.fault.lines:
            message = "an edit can move code out of these unseen; a gate needs fault.function"
            raise campaign.error("fault.lines", message)
        return self._remembered(keys.fault_key(self.bench, self._key) if self._store else "", work)

    def prove(self, proof: Proof) -> ProofReport:
        key = key_of(self._key, "proof", proof.dump())
        if stored := self._stored(key):
            return cast(ProofReport, stored)
        from leakbench.workflows.prove.options import ProofOptions
        from leakbench.workflows.prove.proof import prove_bench

        self.cached = False
        options = ProofOptions(order=proof.order, property=proof.property, progress=self._progress)
        report = prove_bench(self.bench, options)
        if self._store and report.verdict != "undecided":
            self._store.put_result(key, self._places, report)
        return report

    def experiment(self) -> dict[str, str]:
        def inputs_digest(written: str) -> str:
            key = key_of(self._key, "inputs")
            if self._store and (known := self._store.get(key)):
                return known.decode()
            digest = references.inputs_digest(self.bench.campaign, written)
            if self._store:
                self._store.put(key, digest.encode())
            return digest

        return experiment_of(self.bench, inputs_digest)

    def entries(self, report: Report | FaultReport) -> list[Entry]:
        traced = _traced(report)
        traces = report.traces if isinstance(report, Report) else None
        return [identity.describe(f, traces, traced, self._locate) for f in report.findings]

    def functions(self, report: Report | FaultReport) -> set[str]:
        symbols = set(map(self.bench.source_map.function, _traced(report)))
        return set(map(identity.function_name, symbols))

    def _emulate(self, bench: Bench) -> Report:
        from leakbench.workflows.leakage.emulated import run_emulated
        from leakbench.workflows.leakage.options import RunOptions

        self.cached = False
        options = RunOptions(campaign=bench.campaign, jobs=self._jobs, progress=self._progress)
        return run_emulated(options, bench)

    def _stored(self, key: str) -> Any:
        return self._store and self._store.get_result(key, self._places, self._locate, self._moved)

    def _moved(self, report: Report | FaultReport | ProofReport) -> object:
        """Whom a value in C is blamed on depends on the text, and not on the machine code alone."""
        if isinstance(report, FaultReport) or not report.findings:
            return report
        if isinstance(report, ProofReport):
            return None
        leads = (report.findings[cause.findings[0]] for cause in report.causes)
        files = (lead.location.file for lead in leads if lead.effect == "value" and lead.location)
        if any(file and not is_assembly(Path(file)) for file in files):
            return None
        return replace(report, causes=Places(self.bench).placed(report.causes))

    def _remembered(self, key: str, work: Callable[[], AnyReport]) -> AnyReport:
        if stored := self._stored(key):
            return cast(AnyReport, stored)
        return self._kept(key, work())

    def _kept(self, key: str, whole: AnyReport) -> AnyReport:
        report = outline(whole)
        if self._store and report.verdict != "inconclusive":
            self._store.put_result(key, self._places, report)
        return report


def _traced(report: Report | FaultReport) -> list[int]:
    arrays = report.curves if isinstance(report, Report) else report.arrays
    return list(arrays["addresses"].tolist())
