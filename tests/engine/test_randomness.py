"""Replaced functions, random devices and noise."""

import numpy as np
import pytest
from scipy import stats

from leakbench import _engine
from leakbench.capture.machine import Transfer
from tests.engine.bench import PATHS, RAM, assemble, call, load, make_job, record

RNG = 0x5006_0800
DEVICES = [
    (RNG + 4, RNG + 7, "rng_status"),
    (RNG + 8, RNG + 11, "rng_data"),
    (RNG + 12, RNG + 15, "random"),
    (RNG, RNG + 0xFF, 0x1234_5678),
]
FOUR_WORDS = """
        push {lr}
        .irp register, r4, r5, r6, r7
        bl source
        mov \\register, r0
        .endr
        pop {pc}
    source:
        movs r0, #42
        bx lr
"""


def stream(traces=1, **fields):
    """The first four words of each trace."""
    code = assemble(FOUR_WORDS)
    program = load(code, fields.pop("path", PATHS[0]), sources={code["source"]: "word"})
    return call(program, np.zeros((traces, 1)), **fields)[0][:, 4:8]


def test_words_depend_on_the_seed_and_the_trace_alone():
    words = stream(600)
    for path in PATHS:
        assert (stream(300, first=250, path=path) == words[250:550]).all()
    assert len(np.unique([words, stream(600, seed=2)])) == 2 * words.size
    bits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), axis=1)
    correlations = np.corrcoef(bits.T) - np.eye(128)
    assert abs(bits.mean(axis=0) - 0.5).max() < 0.1
    assert abs(correlations).max() < 0.2


@pytest.mark.parametrize(("kind", "runs"), [("word", False), ("counted", True)])
def test_a_source_is_counted_and_replaced_or_run(kind, runs):
    code = assemble(FOUR_WORDS)
    program = load(code, sources={code["source"]: kind})
    after, totals = call(program, [[0]] * 5)
    assert (after[:, 4:8] == 42).all() == runs
    assert (totals.random_bytes, totals.sources_called) == (5 * 16, {code["source"]})
    assert (code["source"] in record(program, make_job([[0]]))[0]) == runs


def test_a_retry_draws_from_its_own_trace_only():
    code = assemble("""
            push {lr}
            cbz r0, 1f
            bl source
        1:  pop {lr}
            b source
        source:
            udf #0
    """)
    extra = np.arange(300) % 3 == 0
    after, totals = call(load(code, sources={code["source"]: "word"}), extra[:, None])
    assert (after[:, 0] == stream(300)[np.arange(300), extra.astype(int)]).all()
    assert totals.random_bytes == 4 * 400


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("same_start", [False, True])
def test_bytes_fill_any_span_and_nothing_else(path, same_start):
    code = assemble("push {lr}; bl source; pop {pc}; source: udf #0")
    program = load(code, path, sources={code["source"]: "bytes"})
    rng = np.random.default_rng(1)
    starts, lengths = rng.integers(0, 1 if same_start else 8, 300), rng.integers(0, 17, 300)
    expected = rng.integers(0, 256, (300, 32), dtype=np.uint8)
    found = np.zeros_like(expected)
    _, totals = call(
        program,
        np.stack([RAM + starts, lengths], 1),
        inputs=[Transfer(False, RAM, expected)],
        outputs=[Transfer(False, RAM, found)],
    )
    for row, start, length, words in zip(expected, starts, lengths, stream(300), strict=True):
        row[start : start + length] = list(words.tobytes()[:length])
    assert (found == expected).all()
    assert totals.random_bytes == lengths.sum()


def read_devices(source, traces=3, **fields):
    program = load(assemble(f"{source}; bx lr"), devices=DEVICES)
    return call(program, [[RNG, n] for n in range(traces)], **fields)


def test_constant_and_random_devices():
    after, totals = read_devices(
        "str r0, [r0]; strb r0, [r0, #1]; ldr r2, [r0]; ldrb r3, [r0, #0x21];"
        "ldr r4, [r0, #12]; ldr r5, [r0, #12]"
    )
    assert after[:, 2:4].tolist() == [[0x1234_5678, 0x56]] * 3
    assert (after[:, 4:6] == stream(3)[:, :2]).all()
    assert totals.random_bytes == 3 * 8


@pytest.mark.parametrize(("gap", "fresh"), [(3, False), (19, False), (20, True)])
def test_the_rng_has_a_word_every_20_cycles(gap, fresh):
    pause = f".rept {gap - 2}; nop; .endr"
    after, totals = read_devices(f"ldr r4, [r0, #8]; {pause}; ldr r5, [r0, #8]")
    assert (after[:, 4:6] == stream(3)[:, [0, int(fresh)]]).all()
    assert (totals.stale_rng_reads, totals.random_bytes) == ((0, 24) if fresh else (3, 12))


def test_each_trace_waits_for_the_rng_by_its_own_clock():
    after, totals = read_devices(
        "ldr r4, [r0, #8]; 1: subs r1, #1; bpl 1b; ldr r5, [r0, #8]", traces=8
    )
    # The loop takes 4 * r1 + 2 cycles, and the load 2.
    fresh = (4 * np.arange(8) + 4 >= 20).astype(int)
    assert (after[:, 5] == stream(8)[np.arange(8), fresh]).all()
    assert totals.stale_rng_reads == 4


def test_polling_the_rng_never_reads_a_stale_word():
    poll = "1: ldr r2, [r0, #4]; lsls r2, #31; beq 1b"
    after, totals = read_devices("; ".join(f"{poll}; ldr r{n}, [r0, #8]" for n in range(4, 8)))
    assert (after[:, 4:8] == stream(3)).all()
    assert totals.stale_rng_reads == 0


def test_masks_off_zeroes_every_source():
    assert not stream(3, masks_off=True).any()
    after, _ = read_devices("ldr r4, [r0, #8]; ldr r5, [r0, #12]", masks_off=True)
    assert not after[:, 4:6].any()


def test_the_call_draws_on_where_the_setup_stopped():
    code = assemble(FOUR_WORDS + "setup: b source")
    program = load(code, sources={code["source"]: "word"}, setup=[code["setup"]])
    after, totals = call(program, [[0]] * 3)
    assert (after[:, 4:7] == stream(3)[:, 1:]).all()
    assert totals.random_bytes == 3 * 16


def test_noise_is_uniform_over_its_values_and_independent():
    code, values = assemble("movs r1, #3; 1: eors r0, r1; subs r1, #1; bne 1b; bx lr"), [-9, 0, 4]
    job = make_job(np.arange(3000)[:, None])
    noise = record(load(code, noise=values), job)[1] - record(load(code), job)[1]
    found, counts = np.unique(noise, return_counts=True)
    assert found.tolist() == values
    assert stats.chisquare(counts).pvalue > 1e-3
    assert abs(np.corrcoef(noise.T) - np.eye(noise.shape[1])).max() < 0.08
    assert abs(np.corrcoef(noise[1:].ravel(), noise[:-1].ravel())[0, 1]) < 0.03
    reseeded = record(load(code, noise=values), make_job(np.arange(3000)[:, None], seed=2))[1]
    assert (reseeded != record(load(code, noise=values), job)[1]).mean() > 0.6


def test_uniform_values_depend_on_the_trace_alone():
    traces = np.arange(2000, dtype=np.uint64)
    values = _engine.uniform(1, 5, traces, 8, 6)
    assert (_engine.uniform(1, 5, traces[::-1].copy(), 3, 6) == values[::-1, :3]).all()
    assert (_engine.uniform(1, 6, traces, 8, 6) != values).mean() > 0.8
    assert stats.chisquare(np.bincount(values.ravel().astype(int), minlength=7)).pvalue > 1e-3
    assert values.max() == 6
