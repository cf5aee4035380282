"""The search: short runs until the draft stops changing, and then a long one."""

from collections.abc import Sequence
from contextlib import closing, suppress

from leakbench.analysis.statistics.pipeline import Assessment
from leakbench.capture.emulator.acquisition import Acquisition
from leakbench.common.progress import Progress
from leakbench.common.workers import Workers
from leakbench.workflows.harden.draft import Draft, Linked
from leakbench.workflows.harden.masks import MaskKeeper
from leakbench.workflows.harden.measure import Leak, Lookout
from leakbench.workflows.harden.repairs import Repairs
from leakbench.workflows.leakage.statistics import assess

SHORT_TRACES, LONG_CALL = 2048, 200_000
"""A call of more instructions than that gets half as many."""
MAX_RUNS = 200
"""The search ends by itself, as nothing is tried twice. This bounds its time all the same."""


class Changed(Exception):  # noqa: N818
    """The draft is no longer the code that is running, so the rest of that run would be wasted."""


class Search:
    def __init__(self, draft: Draft, workers: Workers, progress: Progress | None) -> None:
        self._draft, self._workers, self._progress = draft, workers, progress
        self._test = draft.campaign.tables.test
        self.seeds, self._short = [self._test.seed], SHORT_TRACES
        self._masks = MaskKeeper(draft)
        self._start()

    def _start(self) -> None:
        self.repairs, self._lookout = Repairs(self._draft, self._workers), Lookout()
        self.leaks_remain = False
        """As far as the search can tell. It only decides how many traces the next test takes."""
        self._tidied: int | None = None
        """After how many restructurings that was last done."""
        self._had_a_long_run = False

    def unused_seed(self) -> int:
        self.seeds.append((self._test.seed + len(self.seeds)) % 2**64)
        return self.seeds[-1]

    def run(self) -> None:
        """Also after any change. One long run does for a compilation, as the confirmation begins
        like another."""
        self._settle()
        while not self._had_a_long_run and len(self.seeds) < MAX_RUNS:
            self._had_a_long_run = True
            with suppress(Changed):
                self._long_run()
                return
            self._settle()

    def look(self, linked: Linked, run: Acquisition, assessment: Assessment) -> None:
        """At a run of `linked` that is long, or will be. Raises `Changed` after a repair."""
        if self.learn(linked, self._leaks(linked, run, assessment), are_faint=True):
            raise Changed

    def _leaks(self, linked: Linked, run: Acquisition, assessment: Assessment) -> list[Leak]:
        """Suspects among few traces are mostly chance. Late in a confirmation they would cost more
        than they save, unless it has failed anyway."""
        traces, usual = 2 * assessment.smallest_class, self._test.traces
        is_cheap = traces <= 2 * usual or any(score.peaks for score in assessment.terms)
        return self._lookout.leaks(run, assessment, linked.at, is_cheap and traces >= usual // 5)

    def _settle(self) -> None:
        while len(self.seeds) < MAX_RUNS:
            linked, traces = self.repairs.link(), min(self._short, self._test.traces)
            with closing(self._acquisition(linked, self.unused_seed(), traces)) as run:
                run.run(self._progress)
                leaks = self._lookout.leaks(run, assess(run, traces), linked.at, False)
            self._short = SHORT_TRACES >> (run.costs.mean("instructions") > LONG_CALL)
            if not (self.learn(linked, leaks, False) or self._tidy(linked)):
                return
        self.repairs.link()

    def _tidy(self, linked: Linked) -> bool:
        repairs = self.repairs
        if self._tidied == repairs.restructurings:
            return False
        self._tidied = repairs.restructurings
        return any([repairs.doubt(), repairs.clear_for_the_caller(linked)])

    def _long_run(self) -> None:
        """The one that `run` will make of the result. Only a value cuts it short: wipes can wait
        until more are known, but would be lost when the source is compiled again."""

        def look_at_values(traces: int) -> None:
            leaks = self._leaks(linked, run, assess(run, traces))
            if any(leak.key == "value" for leak in leaks) and self._recompiles(linked, leaks, True):
                raise Changed

        linked, traces = self.repairs.link(), self._test.traces
        with closing(self._acquisition(linked, self._test.seed, traces)) as run:
            run.run(self._progress, at_stage=look_at_values)
            self.look(linked, run, assess(run, traces))

    def _acquisition(self, linked: Linked, seed: int, traces: int) -> Acquisition:
        bench = self._draft.seeded(linked.bench, seed)
        return Acquisition(bench, self._workers, traces, self._test.term_order)

    def _recompiles(self, linked: Linked, leaks: Sequence[Leak], are_faint: bool) -> bool:
        if changed := self._masks.compile_again(linked, leaks, are_faint):
            self._draft.start_over()
            self._start()
        return changed

    def learn(self, linked: Linked, leaks: Sequence[Leak], are_faint: bool) -> bool:
        """Returns whether the draft changed."""
        if self._recompiles(linked, leaks, are_faint):
            return True
        own = [leak for leak in leaks if leak.key in ("value", "timing")]
        unmasked = {leak.address for leak in own if leak.key == "value" and leak.is_certain}
        # An instruction that makes a value leak shows it everywhere, but for its operands.
        repairable = [x for x in leaks if x.address not in unmasked or x.key == "operand"]
        changed = self.repairs.learn(linked, repairable, are_faint)
        # A long run may tell the terms of a sum apart.
        lasting = own if changed else [leak for leak in leaks if leak.term or are_faint]
        self.leaks_remain |= any(leak.is_certain for leak in lasting)
        return changed
