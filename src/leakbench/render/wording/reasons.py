"""The sentence for each kind of reason."""

from string import Formatter
from typing import Any

from leakbench.common.text import counted
from leakbench.render.wording.leakage import name_of_test
from leakbench.results.reasons import Caution, Gap, Reason

_RARE = (
    "{count:instruction} ran in too few traces to be tested at order {order}, the first in {first}"
)
_DECLARED = "check its type, layout and shares against the code"
_SAVED = "the run that saved the set"
_CLIPPED = "{clipped:,} of {traces:,} traces are clipped; set a lower gain_db"
_VARIANCE = (
    "the variance of {samples:where} is over {times} times what most of the first traces show, "
    "which can hide a leak; look for glitched traces or drift"
)
_SILENT = (
    "failed control: nothing leaks even with masks off, so the test cannot see the secret; "
    "does it reach the traced code, and do the classes differ?"
)
_DRIFT = "drift then looks like leakage"

SENTENCES: dict[Gap | Caution, str] = {
    Gap.TARGET_FAILED: "{error}",
    Gap.CAPTURE_STOPPED: "{error}; {saved:,} {unit} are saved, and the same command "
    "goes on from there",
    Gap.FALSE_ALARM: "failed control: random against random raised an alarm",
    Gap.NO_CLASSES: "the set has no classes, so only its SNR was computed",
    Gap.WINDOW_NOT_ENTERED: "the window's function {function} was never entered; is it inlined?",
    Gap.WINDOW_START_MISSED: "the instruction at [test] window.from was never traced",
    Gap.NOTHING_TRACED: "no instruction was traced; check [test] window and public",
    Gap.OVERRUN: "{buffer} has {size:byte}, and the code goes on to {access} from byte {first:,} "
    f"to {{last:,}}, first in {{place}}; {_DECLARED}, or give an offset if it is part of a "
    "variable",
    Gap.GAPS_ACCESSED: "the layout of {buffer} leaves gaps, which the code goes on to {access} "
    f"from byte {{first:,}} to {{last:,}}, first in {{place}}; {_DECLARED}",
    Gap.SHARE_UNREAD: f"share {{share}} of {{buffer}} is never read; {_DECLARED}",
    Gap.SHARES_NEVER_MATCH: f"no element of {{buffer}} has all its shares read; {_DECLARED}",
    Gap.GENERATOR_INLINED: "{function} is inlined in {first}, where it cannot be replaced, so its "
    "masks may be the same in every trace and any leak may be due to that; make it noinline or, "
    "if it reads the RNG, leave it out of [randomness]",
    Gap.HALVES_DISAGREE: "the whole set passes the threshold, but its halves do not confirm it",
    Gap.TOO_FEW_TRACES: "a pass needs {needed} traces in each class, and one has {smallest}",
    Gap.TEST_IMPOSSIBLE: "too few traces, or their samples, allow no test of this kind: {test}",
    Gap.RARE_CODE: f"{_RARE}; raise the number of traces",
    Gap.SECRET_NOT_READ: "failed control: no traced instruction handles a value that depends on "
    "the secret; does it reach the traced code?",
    Gap.BUFFER_NOT_PROVABLE: "the prover does not cover how {buffer} is shared or laid out",
    Gap.PROOF_STOPPED: "the proof stopped{place}: {why}",
    Gap.PROBES_UNSETTLED: "{count:set} of probes stayed unsettled; for the first, {why}",
    Gap.PAIRS_NOT_PROVED: "an address, a condition or a division is computed from a secret or its "
    "shares; no probe shows the secret, but this model allows no dependence at all",
    Gap.SECRET_NOT_PROBED: "no traced instruction handles a secret, so there is nothing to prove",
    Gap.PROOF_CONTRADICTED: "every probe holds, but a short t-test finds a leak; unless another "
    "seed passes, this is a fault in leakbench",
    Caution.PROOF_OF_LOWER_ORDER: "the campaign tests order {tested}, and this covers only {order}",
    Gap.SILENT: _SILENT,
    Gap.BOARD_SILENT: f"{_SILENT} leakbench doctor checks the probe.",
    Gap.LEAK_NOT_CAPTURED: "the emulator finds a leak at {first}, in cycles that the capture "
    "leaves out",
    Gap.UNSEEN: "failed control: even unmasked, the traced code does not show "
    "{secrets:list}; if that is as meant, give it another role than secret",
    Gap.EXPECTED_A_LEAK: "failed control: this campaign is expected to leak, and nothing was found",
    Gap.CONTROL_FAILED: "failed control: with masks off, {error}",
    Gap.CONTROL_NOT_RUN: "nothing found, but the control has not run",
    Gap.SET_UNFINISHED: f"nothing found, but {_SAVED} did not finish",
    Gap.SAVED_WITHOUT_VERDICT: f"nothing found, but {_SAVED} had no verdict",
    Gap.SAVED_LEAK_UNSEEN: f"{_SAVED} found a leak that its summed sample, which is all that it "
    "saved, does not show",
    Gap.CYCLES_LEFT_OUT: "only some of the cycles to test were captured",
    Gap.LENGTH_VARIES: "the call takes from {fewest:,} to {most:,} cycles, so the traces do not "
    "line up and a leak can hide; for masks below a bound, use leakbench_random_below",
    Gap.OFTEN_CLIPPED: _CLIPPED,
    Gap.FAINT_SIGNAL: "the signal was much weaker in stored traces than at other times, as with a "
    "loose probe",
    Gap.MISHAPS_FOLLOW_CLASS: "the {what} depend on the class: {fixed:,} fixed and "
    "{random:,} random",
    Gap.BARRED_EARLIER: "{recorded}",
    Gap.WINDOWS_NOT_COMBINED: "samples of different windows had different masks, and were not "
    "combined; draw the masks from a seed, or test a stretch that fits one window",
    Gap.BLANKS_FOLLOW_CLASS: "the rows that were never filled belong mostly to one class",
    Gap.ALL_CONSTANT: "every sample is constant, so the traces show nothing",
    Gap.ENGINES_DISAGREE: "at order {order}, {engine}'s t is {difference:.2g} from ours",
    Gap.UNUSABLE_SAMPLES: "order {order} is untested in {samples:where}: too few finite values, "
    "or too large ones",
    Gap.VARIANCE_SWAMPED: _VARIANCE,
    Gap.NO_RULE: "no fault was judged, as the campaign has no rule; say what an attacker wants, as "
    'in [fault] exploitable = "accepted != 0", or add [fault.safe_error]',
    Gap.TOO_FEW_MASKS: "what a fault does depends on the masks, and a pass needs {needed:,} draws "
    "of them, not {draws:,}; raise fault.repeats",
    Gap.CLASSES_ARE_COPIES: "one class adds nothing to the other; are they copies of each other?",
    Gap.CONTROL_NOT_RECORDED: "nothing found, but the capture's control is not recorded as passed; "
    "the command that made it runs the control, unless it finds a leak",
    Gap.CONTROLS_NOT_KEPT: "nothing found, but this capture is of an older version, which did not "
    "record whether its control passed; the command that made it runs and records the control",
    Gap.FAULTS_NEVER_LANDED: "{count:fault} never landed; raise fault.repeats",
    Gap.GLITCHES_DID_NOTHING: "no glitch changed an output or was detected; try other widths and "
    "offsets",
    Gap.CYCLES_NOT_GLITCHED: "nothing exploitable, but only some of the cycles to glitch "
    "were tried",
    Gap.SAFE_ERRORS_UNTESTED: "safe errors are tested only on the emulator",
    Gap.TOO_FEW_INPUTS: "a fit needs {needed} traces whose inputs make the code do different "
    "things, and these have {inputs}",
    Gap.FIT_IS_CHANCE: "r = {correlation:.3f} does not beat shuffled inputs, which takes "
    "{needed:.3f}; check that the campaign is the code that ran, that each trace has its own "
    "inputs, and that the traces line up",
    Gap.FIT_IS_PARTIAL: "the fit holds in only {holding} of the call's {stretches} stretches; is "
    "the campaign the code that ran? --samples can fit a part",
    Caution.OTHER_PATHS: "traces that took another path than most are left out: {count:,}",
    Caution.EFFECTS_UNKNOWN: "these traces do not settle {effects:list}, which the model still "
    "tests",
    Caution.EARLIER_DATASET: "the dataset in the output folder is an earlier run's, and was kept",
    Caution.REGISTERS_CLOBBERED: "{function} clobbers callee-saved registers: {registers:list}",
    Caution.GENERATOR_NOT_CALLED: "the replaced function {function} was never called; is it "
    "inlined?",
    Caution.GENERATOR_KEPT_OUT_OF_LINE: "the compiler would inline {function}; this build calls it "
    "instead, so that it can be replaced, and so differs from yours around those calls",
    Caution.GENERATOR_MAY_BE_INLINED: "without debug information, inlined copies of {function} "
    "cannot be found, and are not replaced; build with -g",
    Caution.GENERATOR_NARROW: "the real {function} gave no number above {highest}, so its "
    "replacement gives {bits} uniform bits; [randomness] bits sets their number",
    Caution.GENERATOR_IGNORES_NUMBER: "the replaced {function} ignores the number that it takes; "
    "if that is a bound, name the generator below it, or set [randomness] bits",
    Caution.GENERATOR_RESULT_ASSUMED: "the replaced {function} returns {result}, which takes the "
    "call furthest; if success is something else, set [randomness] returns",
    Caution.OTHER_CORE: "built for {core}, but run with the Cortex-M4's timing and leakage: "
    "{files:list}",
    Caution.SEMIHOSTING: "the semihosting call in {first} was ignored; a chip without a debugger "
    "faults there",
    Caution.WINDOW_INLINED: "{function} is inlined in places, and those copies do not open the "
    "window",
    Caution.STALE_RNG: "the RNG was read before its next word was ready, and gave the previous "
    "word again (such reads per trace: {reads})",
    Caution.RARE_AT_ORDER: _RARE,
    Caution.RARE_TURN: "{count:condition} went one way too rarely for that path to be tested, the "
    "first in {first}; raise the number of traces",
    Caution.SHARES_PARTLY_READ: "{count:byte} of {buffer} had some shares read, and not the "
    f"others; {_DECLARED}",
    Caution.BRANCH_ON_A_SHARE: "the branch in {place} depends on a share of {buffer}; a scope sees "
    "what follows earlier or later by that share, which can leak at first order",
    Caution.OUTPUT_UNWRITTEN: "the output {buffer} is never written; does the call return early?",
    Caution.OUTPUT_DEPENDS_ON_MASKS: "the value of the output {buffer} changes with the inputs' "
    "masks; either the code is wrong, or a sharing or layout is not that of the code",
    Caution.EMULATOR_TABLES_IGNORED: "[memory] and [devices] describe the emulator, and a board "
    "ignores them",
    Caution.READS_RNG: "the code reads the RNG itself: those bytes are not counted, nor zeroed",
    Caution.SOME_CLIPPED: _CLIPPED,
    Caution.PLACES_ESTIMATED: "each sample's instruction is estimated, and may be some cycles off",
    Caution.COVERAGE_UNKNOWN: "the coverage is unknown, as the emulator stopped: {error}",
    Caution.READER: "{remark}",
    Caution.SAVED_LEAK_ELSEWHERE: f"{_SAVED} found a leak that its summed sample does not show in "
    "this range; it may still lie there",
    Caution.NEAR_MISS: "{test}: chance seldom gives the |t| of sample {sample}; more traces may "
    "show a leak there",
    Caution.PREPROCESSED: "only what preprocessing left of the traces was tested",
    Caution.ENGINE_STOOD_IN: "at order {order}, {engine} cannot test {count:sample}, so our t "
    "stands in",
    Caution.NOT_FINITE: "NaN or infinite values are left out of {samples:where}",
    Caution.CONSTANT_SAMPLES: "all traces have the same value in {samples:where}",
    Caution.SEEMS_CLIPPED: "the first traces seem clipped in {samples:where}",
    Caution.VARIANCE_INFLATED: _VARIANCE,
    Caution.RARE_SAMPLES: "order {order} is untested in {samples:where}: few traces get there",
    Caution.BLANK_ROWS: "rows that were never filled are left out: {count:,}",
    Caution.REPEATS_LEFT_OUT: "duplicates of earlier traces are left out: {count:,}, the first in "
    "row {first:,}",
    Caution.TRACES_RECUR: "only {distinct:,} traces differ, as in a simulation without noise; if "
    "the others are duplicates, every t is too large",
    Caution.GLITCHES_LEFT_OUT: "glitches, far from all other values, are left out: {count:value} "
    "in {samples:where}",
    Caution.AT_MAX_SHIFT: "traces that moved by the whole max_shift, and may need more: {count:,}",
    Caution.UNBALANCED: "with classes of {first:,} and {second:,}, a rare value can raise a false "
    "alarm",
    Caution.CLASSES_IN_SETS: "each class is a set of its own; if they were captured in "
    f"blocks, {_DRIFT}",
    Caution.CLASSES_IN_BLOCKS: "the classes were captured in blocks, not in random order; "
    f"{_DRIFT}",
    Caution.CLASSES_ALTERNATE: "the classes alternate; what one trace leaves for the next looks "
    "like leakage",
    Caution.INLINED_NOT_FAULTED: "'{function}' is also inlined, and those copies took no faults",
    Caution.SAFE_ERRORS_UNDECIDED: "the effect of {count:fault} may depend on the secret, under "
    "too few keys to tell; raise fault.safe_error.keys",
    Caution.FAULTS_DID_NOTHING: "no fault had any effect; check that the campaign has the call's "
    "outputs",
}


class _Wording(Formatter):
    """Besides the usual formats: `list`, `where` for samples, and a noun to count."""

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "list":
            return ", ".join(value)
        if format_spec == "where":
            several = "{count:,} samples between {first} and {last}"
            return (several if value["count"] > 1 else "sample {first}").format(**value)
        if len(format_spec) > 1 and format_spec.isalpha():
            return counted(value, format_spec)
        return format(value, format_spec)


def sentence(reason: Reason) -> str:
    facts = dict(reason.facts)
    if "obstacle" in facts:
        from leakbench.render.wording.proofs import OBSTACLES

        facts["why"] = OBSTACLES[facts["obstacle"]]
    if "variate" in facts:
        facts["test"] = name_of_test(facts["order"], facts["variate"])
    return _Wording().format(SENTENCES[reason.kind], **facts)
