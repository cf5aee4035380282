"""The sentences that the terminal and the page share."""

from collections import Counter

from leakbench.analysis.findings import MAX_FINDINGS_OF_A_MAP
from leakbench.report import OrderResult, Report

CERTAIN = 1e9
"""The engine's stand-in for an infinite t."""


def format_t(t: float) -> str:
    return "infinite" if t >= CERTAIN else f"{t:.1f}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + "s" * (round(count) != 1)


def name_of_test(order: int, variate: int) -> str:
    if variate > 1:
        return f"order {order}, {'pairs' if variate == 2 else 'triples'}"
    return f"order {order}" if order else "chi-squared"


def headline(report: Report) -> str:
    if report.verdict == "inconclusive":
        return report.reason or ""
    if report.verdict == "leak":
        settings = report.settings
        expected = bool(settings.get("masks_off") or settings.get("expect") == "leak")
        return counted(len(report.findings), "finding") + ", as expected of a control" * expected
    effect = max(test.detectable_effect for test in report.tests)
    return (
        f"nothing found; an effect of {effect:.2g} standard deviations would show 95% of the time"
    )


def facts(report: Report) -> list[str]:
    if report.dataset:
        return _stored_facts(report)
    if not report.tests:
        return []
    settings = report.settings
    classes = "random-vs-random" if settings["random_vs_random"] else "fixed-vs-random"
    traces = f"{report.traces:,} emulated {classes} traces"
    traces += f" for each of {report.fixed_values} fixed values" * (report.fixed_values > 1)
    lines = [
        f"{traces}, {settings['model']} model" + ", masks off" * settings["masks_off"],
        f"per call: {counted(report.instructions, 'instruction')}, "
        f"{counted(report.cycles, 'cycle')} (estimated), {counted(report.stack_bytes, 'byte')} "
        f"of stack, {counted(report.random_bytes, 'random byte')}",
    ]
    lines += _tests(report)
    checked = ", ".join(report.checked_outputs)
    lines.append(
        f"checked in every trace: {checked}"
        if checked
        else "outputs not checked: no [reference] gives them"
    )
    if left_out := [*settings["public_functions"], *settings["public_outputs"]]:
        lines.append(f"declared public, and not tested: {', '.join(left_out)}")
    if settings["window"]:
        lines.append(f"only a window of the call was tested: {counted(report.samples, 'sample')}")
    if report.controls.get("masks_off") == "leak":
        lines.append("control: leaks with masks off, as it must")
    if report.controls.get("inputs_unmasked") == "leak":
        lines.append("control: cannot run with masks off, but leaks with its inputs unmasked")
    if report.silent_functions:
        silent = ", ".join(report.silent_functions)
        lines.append(f"silent, as none of their own instructions shows the secret: {silent}")
    return lines


def _tests(report: Report) -> list[str]:
    def line(test: OrderResult) -> str:
        distance = report.settings.get("max_distance") if test.variate > 1 else None
        return (
            name_of_test(test.order, test.variate)
            + (f" up to {distance:,} apart" if distance and distance < report.samples - 1 else "")
            + f": max |t| {format_t(test.max_abs_t)}, threshold {test.threshold:.2f} "
            f"over {counted(test.comparisons, 'comparison')} (classic {test.classic_threshold})"
        )

    cut = (
        MAX_FINDINGS_OF_A_MAP in Counter(f.variate for f in report.findings if f.combines).values()
    )
    note = f"only the {MAX_FINDINGS_OF_A_MAP} strongest pairs or triples are listed"
    return [*map(line, report.tests), *[note] * cut]


def _stored_facts(report: Report) -> list[str]:
    dataset, settings = report.dataset or {}, report.settings
    kind = "stored emulated trace" if dataset["emulated"] else "stored trace"
    traces = f"{counted(report.traces, kind)} of {counted(report.samples, 'sample')}"
    lines = [
        traces + f" for each of {report.fixed_values} fixed values" * (report.fixed_values > 1)
    ]
    if report.tests:
        first, second = dataset["class_sizes"]
        rule = f" ({dataset['first_class']})" * (len(dataset["formats"]) == 1)
        lines.append(f"classes of {first:,}{rule} and {second:,}")
    lines += _tests(report)
    if snr := report.snr:
        lines.append(
            f"SNR by {snr['field']}: at most {snr['max']:.3g}, at sample {snr['max_index']}; "
            f"noise alone gives about {snr['noise_floor']:.3g}"
        )
    if settings["halves"]:
        lines.append("a t-test's finding needs |t| over 4.5, with one sign, in both halves")
    if settings["samples"]:
        lines.append("only the samples {}:{} were tested".format(*settings["samples"]))
    if align := settings["align"]:
        lines.append(
            "aligned on the samples {}:{}, by at most {}".format(
                *align["samples"], align["max_shift"]
            )
        )
    if settings["engine"] != "leakbench":
        lines.append(f"t-tests by {settings['engine']}")
    if dataset["emulated"]:
        lines.append("only the summed sample is stored; a run also tests each term by itself")
    return lines
