"""The function behind `leakbench harden`: search, write, confirm, and compare the outputs."""

import io
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from leakbench.capture.campaign import flags
from leakbench.capture.campaign.file import Campaign
from leakbench.capture.campaign.tables import MAX_TRACES
from leakbench.capture.inputs.stimuli import AS_WRITTEN
from leakbench.common.errors import InputError, TargetError
from leakbench.common.paths import StrPath
from leakbench.common.progress import Progress
from leakbench.common.workers import Workers, job_count
from leakbench.render.pages.hardening import PROOF_PAGE, TEST_PAGE, hardening_page
from leakbench.render.pages.leakage import render_html
from leakbench.render.pages.proofs import render_proof
from leakbench.render.wording import hardening as wording
from leakbench.results.causes import Cause
from leakbench.results.hardening import HardenReport, RewrittenFile
from leakbench.results.judge import Evidence
from leakbench.results.proofs import ProofReport
from leakbench.results.reasons import Gap
from leakbench.results.report import Report
from leakbench.workflows.circumstances import circumstances
from leakbench.workflows.harden import folder, outputs
from leakbench.workflows.harden.draft import Draft, Linked
from leakbench.workflows.harden.measure import leaks_of_proof
from leakbench.workflows.harden.search import Changed, Search
from leakbench.workflows.leakage.emulated import run_emulated
from leakbench.workflows.leakage.options import RunOptions
from leakbench.workflows.loading import bench_of, load, with_test
from leakbench.workflows.output import REPORT_FILES, as_json, claimed, publish
from leakbench.workflows.prove.options import ProofOptions
from leakbench.workflows.prove.proof import prove_bench
from leakbench.workflows.provenance import firmware_of, settings_of
from leakbench.workflows.verdict import concluded, stopped

CONFIRMATION_FACTOR = 10
MAX_SETBACKS = 32
PAGES = (TEST_PAGE, PROOF_PAGE)


@dataclass(frozen=True, kw_only=True)
class HardenOptions:
    campaign: Campaign
    out: Path
    prove: bool
    jobs: int
    progress: Progress | None


def harden(
    campaign: StrPath,
    out: StrPath,
    *,
    model: StrPath | None = None,
    traces: int | None = None,
    seed: int | None = None,
    shares: int | None = None,
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    defines: flags.Defines | None = None,
    prove: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> HardenReport:
    """Rewrite a campaign's C and assembly until it passes. No file outside `out` is changed.

    `out` gets the new assembly, campaign.toml, report.json and report.html. The arguments from
    `model` to `shares` replace the campaign's own. A pass is confirmed with an unused seed and ten
    times the traces, on each of which the outputs equal the original's. With `prove` it also needs
    a proof of probing security at order 1, and what the prover refutes is repaired too.

    Raises `InputError` for bad input. A crash or a wrong output gives an inconclusive report.
    """
    loaded = load(
        campaign,
        shares,
        firmware=flags.given(compiler, cflags, defines),
        model=model,
        traces=traces,
        seed=seed,
    )
    _check(loaded)
    options = HardenOptions(
        campaign=loaded, out=Path(out), prove=prove, jobs=job_count(jobs), progress=progress
    )
    started = time.perf_counter()
    with (
        tempfile.TemporaryDirectory(prefix="leakbench-", ignore_cleanup_errors=True) as scratch,
        Workers(options.jobs) as workers,
    ):
        draft = Draft(loaded, Path(scratch))
        with claimed(options.out):
            report = _Hardening(options, draft, workers).report()
            report = replace(report, run=circumstances(started, options.jobs))
            _write(report, options.out)
    return report


def _check(campaign: Campaign) -> None:
    tables = campaign.tables
    if tables.firmware.elf:
        raise campaign.error("firmware.elf", "harden rewrites sources; name them in its place")
    if any(isinstance(place, int) for place in (tables.test.window.start, tables.test.window.stop)):
        raise campaign.error("test.window", "harden moves code, so name labels and not addresses")
    if tables.test.traces * CONFIRMATION_FACTOR > MAX_TRACES:
        raise campaign.error("test.traces", f"ten times as many would exceed {MAX_TRACES:,}")


class _Hardening:
    def __init__(self, options: HardenOptions, draft: Draft, workers: Workers) -> None:
        self._options, self._draft, self._workers = options, draft, workers
        self._outdated = [*folder.earlier_files(draft, options.out), *REPORT_FILES, *PAGES]
        self._search = Search(draft, workers, options.progress)
        self._traces = options.campaign.tables.test.traces
        self._files: tuple[RewrittenFile, ...] = ()

    def report(self) -> HardenReport:
        try:
            report = self._judged()
        except TargetError as error:
            bench = self._draft.original
            report = HardenReport(
                campaign=bench.campaign.name,
                settings=settings_of(bench, AS_WRITTEN),
                firmware=firmware_of(bench),
            )
            report = stopped(report, Gap.TARGET_FAILED(error=str(error)))
        notes = self._search.repairs.notes
        if report.verdict == "leak":
            notes = [note for note in notes if note.kind != "balanced"]  # zeros were only tried
            notes += (s.note for s in self._draft.sources if s.note)
        return replace(report, files=self._files, notes=tuple(map(wording.note, notes)))

    def _judged(self) -> HardenReport:
        """What the prover or the confirmation still finds goes back into the search."""
        if self._draft.original.model.paired:  # no wipe mends a time or an address
            return self._attempt(may_change=False)
        setbacks = 0
        while True:
            with suppress(TargetError):  # the test of what was written then tells of it
                self._search.run()
            try:
                return self._attempt(may_change=setbacks < MAX_SETBACKS)
            except Changed:
                setbacks += 1

    def _attempt(self, may_change: bool) -> HardenReport:
        search, linked, proof = self._search, self._written(), None
        if self._options.prove:
            proof = prove_bench(linked.bench, ProofOptions(progress=self._options.progress))
            if may_change and search.learn(linked, leaks_of_proof(proof), are_faint=True):
                raise Changed
        confirms = not search.leaks_remain
        report = self._test(linked, confirms, may_change)
        if report.verdict == "pass" and not confirms:
            report = self._test(linked, True, may_change)
        return _with_proof(report, proof) if proof else report

    def _written(self) -> Linked:
        """Writes the folder, and builds its campaign as anyone could."""
        draft, out = self._draft, self._options.out
        self._files = tuple(folder.rewritten_file(draft, source) for source in draft.changed)
        texts = {file.name: file.text.encode(errors="surrogateescape") for file in self._files}
        files: dict[str, str | bytes] = {**folder.campaign_files(draft, out), **texts}
        publish(out, files, self._outdated)
        self._outdated += files
        try:
            written = replace(load(out / folder.CAMPAIGN), name=draft.campaign.name)
            return draft.in_terms_of_the_sources(draft.placed(bench_of(written)), out)
        except InputError as error:
            raise TargetError(f"the rewritten code does not build: {error}") from None

    def _test(self, linked: Linked, confirms: bool, may_change: bool) -> HardenReport:
        options, seeds, seed = self._options, tuple(self._search.seeds), self._search.unused_seed()
        original, bench = (
            self._draft.seeded(b, seed) for b in (self._draft.original, linked.bench)
        )
        bench = with_test(bench, traces=self._traces * CONFIRMATION_FACTOR**confirms)
        with closing(outputs.Comparison(original, bench)) as comparison:
            run = RunOptions(
                campaign=bench.campaign,
                jobs=options.jobs,
                progress=options.progress,
                check=comparison if self._files else None,
                on_look=partial(self._search.look, linked) if may_change else None,
            )
            report = run_emulated(run, bench)
        report = replace(report, causes=tuple(self._qualified(c, linked) for c in report.causes))
        return HardenReport(
            **{each.name: getattr(report, each.name) for each in fields(Report)},
            search_traces=self._traces,
            search_seeds=seeds,
            outputs_compared=comparison.traces,
            cycles_before=comparison.cycles or report.cycles,
        )

    def _qualified(self, cause: Cause, linked: Linked) -> Cause:
        """Rewritten C is assembly, in which any value counts as the author's. That is sure only
        if it was compiled as written."""
        instruction = cause.location and linked.at.get(cause.location.address)
        source = instruction and self._draft.section_of[instruction.owner or instruction][0]
        is_doubtful = source and source.refusal and cause.kind == "algorithm"
        return replace(cause, certain=False) if is_doubtful else cause


def _with_proof(report: HardenReport, proof: ProofReport) -> HardenReport:
    """A pass then needs both."""
    report = replace(report, proof=proof)
    if report.verdict != "pass" or proof.verdict == "proved":
        return report
    evidence = Evidence(findings=len(proof.findings), reasons=[*report.reasons, *proof.reasons])
    return concluded(replace(report, findings=proof.findings, causes=proof.causes), evidence)


def _write(report: HardenReport, out: Path) -> None:
    np.savez(curves := io.BytesIO(), **report.curves)  # type: ignore[arg-type]
    pages = {"report.html": hardening_page(report), TEST_PAGE: render_html(report)}
    pages |= {PROOF_PAGE: render_proof(report.proof)} if report.proof else {}
    publish(out, {"report.json": as_json(report.as_dict()), **pages, "t.npz": curves.getvalue()})
