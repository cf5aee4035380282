"""The sentences that the terminal and the page share."""

from leakbench.report import Report

CERTAIN = 1e9
"""The engine's stand-in for an infinite t."""


def format_t(t: float) -> str:
    return "infinite" if t >= CERTAIN else f"{t:.1f}"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + "s" * (round(count) != 1)


def headline(report: Report) -> str:
    if report.verdict == "inconclusive":
        return report.reason or ""
    if report.verdict == "leak":
        expected: bool = report.settings["masks_off"] or report.settings["expect"] == "leak"
        return counted(len(report.findings), "finding") + ", as expected of a control" * expected
    effect = max(test.detectable_effect for test in report.tests)
    return (
        f"nothing found; an effect of {effect:.2g} standard deviations would show 95% of the time"
    )


def facts(report: Report) -> list[str]:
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
    lines += [
        f"order {test.order}: max |t| {format_t(test.max_abs_t)}, threshold {test.threshold:.2f} "
        f"over {counted(test.comparisons, 'comparison')} (classic {test.classic_threshold})"
        for test in report.tests
    ]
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
