"""Random encodings of every instruction compute what they do on Unicorn."""

from zlib import crc32

import numpy as np
import pytest

from tests.engine.encodings import ARITHMETIC, FAMILIES, fits_it_block, it_instruction
from tests.engine.lockstep import NOP, compare, draw_case, random_states

DRAWS = 8


@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_unicorn(family):
    rng = np.random.default_rng(crc32(family.encode()))
    for form in FAMILIES[family]:
        effective = 0
        for _ in range(DRAWS):
            encoding, states = draw_case(rng, family, form)
            # Half lie off a word boundary, which changes what the PC reads as.
            effective += compare(rng, NOP * rng.integers(2) + encoding, states)
        if family == "hints and barriers":
            assert effective == 0, form.pattern
        else:
            assert effective > DRAWS // 2, form.pattern


@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_unicorn_under_a_condition(family):
    rng = np.random.default_rng(crc32(family.encode()) + 1)
    effective = 0
    for form in FAMILIES[family] * 2:
        encoding, states = draw_case(rng, family, form)
        if fits_it_block(encoding):
            effective += compare(rng, it_instruction(rng, 1) + encoding, states)
    assert effective >= len(FAMILIES[family]) or family == "hints and barriers"


def test_it_blocks_follow_flags_that_change_within_them():
    rng = np.random.default_rng(1)
    families = ["narrow data processing", "shifted registers", "long multiplies", "status register"]
    forms = [form for family in families for form in ARITHMETIC[family]]
    effective = 0
    for _ in range(150):
        snippet = b""
        for slots in rng.integers(1, 5, 3):
            body = (forms[n].draw(rng) for n in rng.integers(len(forms), size=slots + 1))
            snippet += it_instruction(rng, slots) + b"".join(body)
        effective += compare(rng, snippet, random_states(rng))
    assert effective > 140
