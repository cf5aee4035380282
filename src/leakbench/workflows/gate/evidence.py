"""What a verdict rests on, and whether that has become less."""

import hashlib
import math
from collections.abc import Iterator

from leakbench.capture.bench import Bench
from leakbench.render.wording.changes import Says
from leakbench.results.baseline import Covered, Record, Tolerance
from leakbench.results.coverage import Coverage
from leakbench.results.report import Report
from leakbench.workflows.gate.experiment import bare

COSTS = ("cycles", "stack_bytes", "random_bytes")
_COUNTS = ("traces", "fixed_values", "shares", "secret_bits", "checked_outputs")
# A record of version 1 has only its cycles to show that less of the code runs. Estimates change a
# little between versions, and a build can get much faster, though seldom twice as fast.
SHORTER_SAME_CODE, SHORTER_OTHER_CODE = 0.9, 0.5


def code_of(bench: Bench) -> str:
    """Stands for the machine code, and the place where the call enters it."""
    entry = bench.firmware.code("call.function", bench.campaign.tables.call.function)
    return hashlib.sha256(f"{bench.firmware.elf.digest()} {entry}".encode()).hexdigest()[:16]


def record_of(bench: Bench, report: Report, experiment: dict[str, str]) -> Record:
    """Without the findings."""
    tables = bench.campaign.tables
    test, secrets = tables.test, [data for data in tables.data.values() if data.role == "secret"]
    window_from, window_to = (
        f"{place:#x}" if isinstance(place, int) else bare(place or "")
        for place in (test.window.start, test.window.stop)
    )
    untraced = [*test.public, *tables.randomness.word, *tables.randomness.bytes]
    public_outputs = [f"data.{name}" for name, data in tables.data.items() if data.public]
    return Record(
        verdict="leak" if report.findings else "pass",
        control=test.expect == "leak",
        function=bare(tables.call.function),
        compiler=report.firmware["compiler"] or "",
        code=code_of(bench),
        traces=report.traces,
        fixed_values=report.fixed_values,
        orders=sorted(set(test.orders)),
        variates=sorted({result.variate for result in report.tests}),
        max_distance=report.settings["max_distance"],
        chi2=test.chi2,
        halves=test.halves,
        alpha=test.alpha,
        model=report.settings["model"],
        weights=bench.model.weights,
        noise=float(bench.model.noise),
        shares=min(data.shares for data in secrets),
        secret_bits=round(sum(data.count * math.log2(data.highest + 1) for data in secrets)),
        checked_outputs=len(report.checked_outputs),
        window=sorted(set(map(bare, test.window.functions))),
        window_from=window_from,
        window_to=window_to,
        untested=sorted({*map(bare, untraced), *public_outputs}),
        cycles=float(report.cycles),
        stack_bytes=report.stack_bytes,
        random_bytes=float(report.random_bytes),
        coverage=_amounts(report.coverage) if report.coverage else None,
        experiment=experiment,
    )


def _amounts(coverage: Coverage) -> Covered:
    return Covered(
        instructions=coverage["instructions_run"],
        never_ran=sum(line["instructions"] for line in coverage["never_ran"]),
        unread_bytes=sum(each["bytes"] for each in coverage["unread"].values()),
        unwritten_bytes=sum(each["bytes"] for each in coverage["unwritten"].values()),
    )


def lost_coverage(before: Record, after: Record) -> Iterator[tuple[str, bool]]:
    """Each loss, and whether it shows that less is tested. New code for errors does not."""
    if not (old := before.coverage) or not (new := after.coverage):
        return
    for key in ("unread_bytes", "unwritten_bytes"):
        if (now := getattr(new, key)) > (then := getattr(old, key)):
            yield Says.MORE_UNUSED(field=key, now=now, then=then), True
    if (more := new.never_ran - old.never_ran) > 0:
        builds = {(r.compiler, r.experiment.get("firmware.cflags")) for r in (before, after)}
        if new.instructions < old.instructions and len(builds) == 1:
            yield Says.LESS_RAN(now=new.instructions, then=old.instructions, more=more), True
        else:
            yield Says.MORE_NEVER_RAN(now=new.never_ran, then=old.never_ran), False


def weakenings(before: Record, after: Record) -> Iterator[str]:
    for key in _COUNTS:
        if (now := getattr(after, key)) < (then := getattr(before, key)):
            yield Says.FEWER(field=key, now=now, then=then)
    yield from _weaker_tests(before, after)
    if lower := [key for key, w in before.weights.items() if after.weights.get(key, -1) < w]:
        yield Says.LOWER_WEIGHTS(model=after.model, terms=lower)
    if after.noise > before.noise:
        yield Says.MORE_NOISE(now=after.noise, then=before.noise)
    if after.control and not before.control:
        yield Says.NOW_A_CONTROL()
    # The same machine code, entered at the same address, has only a new name.
    if after.function != before.function and after.code != before.code:
        yield Says.OTHER_FUNCTION(now=after.function, then=before.function)
    if not _covers(after, before):
        yield Says.OTHER_WINDOW()
    if left_out := sorted(set(after.untested) - set(before.untested)):
        yield Says.UNTESTED(names=left_out)
    shorter = SHORTER_SAME_CODE if after.code == before.code else SHORTER_OTHER_CODE
    if not before.experiment and after.cycles < shorter * before.cycles:
        yield Says.SHORTER_CALL(now=after.cycles, then=before.cycles)


def overruns(before: Record, after: Record, general: Tolerance) -> Iterator[str]:
    for key in COSTS:
        own = getattr(before.tolerance, key)
        if (allowance := getattr(general, key) if own is None else own) is None:
            continue
        then, now = getattr(before, key), getattr(after, key)
        is_percentage = isinstance(allowance, str)
        margin = then * float(allowance.replace("%", "")) / 100 if is_percentage else allowance
        # Less randomness is no saving to take on trust.
        change = abs(now - then) if key == "random_bytes" else now - then
        if round(change - margin, 6) > 0:
            yield Says.OVER_TOLERANCE(field=key, now=now, then=then, allowance=allowance)


def _weaker_tests(before: Record, after: Record) -> Iterator[str]:
    for order in sorted(set(before.orders) - set(after.orders)):
        yield Says.DROPPED_ORDER(order=order)
    for variate in sorted(set(before.variates) - set(after.variates)):
        yield Says.DROPPED_PAIRS() if variate == 2 else Says.DROPPED_TRIPLES()
    for test in ("chi2", "halves"):
        if getattr(before, test) > getattr(after, test):
            yield Says.DROPPED_TEST(test=test)
    nearer = (after.max_distance or math.inf) < (before.max_distance or math.inf)
    if nearer and before.variates != [1]:
        yield Says.NEARER(distance=after.max_distance)
    if after.alpha < before.alpha:
        yield Says.HIGHER_THRESHOLD(now=after.alpha, then=before.alpha)


def _covers(after: Record, before: Record) -> bool:
    if not (after.window or after.window_from or after.window_to):
        return True
    same_marks = (after.window_from, after.window_to) == (before.window_from, before.window_to)
    more = bool(before.window) and set(after.window) >= set(before.window)
    return same_marks and (more or after.window == before.window)
