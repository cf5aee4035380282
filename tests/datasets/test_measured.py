"""Other people's files, which are not in the repository. LEAKBENCH_TRACES names their folder."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import trsfile
from scipy.stats import ttest_ind

from leakbench.datasets.classes import assign_classes
from tests.datasets.common import opened, refused, same

ROOT = Path(os.environ.get("LEAKBENCH_TRACES", Path(__file__).parents[3] / "shared/data/traces"))
pytestmark = pytest.mark.skipif(not ROOT.is_dir(), reason="LEAKBENCH_TRACES names no folder")

SBOX = ["sbox(plaintext[0] ^ key[0]) & 1", "hw(sbox(plaintext[0] ^ key[0])) > 4"]
DPA = ["hw(inv_sbox(ciphertext[0] ^ 0x53) ^ ciphertext[0]) > 4", "plaintext[0] & 1"]
# For each entry of reference.json: a rule, None for the set's own labels, or two paths.
SPLITS = {
    "kyber512-em-mat": [("Kyber_m_0_traces_profiling", "Kyber_m_1_traces_profiling")],
    "round5-em-mat": [("Round5_m_0_traces_profiling", "Round5_m_1_traces_profiling")],
    "ntruhps2048677-em-mat": [("traces_20.mat", f"traces_{other}.mat") for other in (44, 21)],
    "kmac-masked-fvsr-cw": ["key==fixed"],
    "kmac-masked-fvsr-csv": [None],
    "aes-cwp": SBOX,
    "aes-jitter-cwp": SBOX,
    "aes-00-vs-ff-npy": ["plaintext[0]==255"],
    "aes-mbedtls-cw-zip": SBOX,
    "dpav2-ets": DPA,
    "dpav2-trs": DPA,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SPLITS)
def test_traces_and_classes_give_the_reference_t_values(name):
    entries = json.loads((ROOT / "reference.json").read_text())["sets"][name]
    for split, entry in zip(SPLITS[name], entries, strict=True):
        if isinstance(split, tuple):
            parts = assign_classes([opened(ROOT / name / path) for path in split])
        else:
            parts = assign_classes([opened(ROOT / name)], group=split)
        samples = np.vstack([part.traces.read() for part in parts]).astype(float)
        first = np.concatenate([part.classes() for part in parts])
        assert (first.sum(), (~first).sum()) == (entry["n_a"], entry["n_b"])
        t = ttest_ind(samples[first], samples[~first], equal_var=False).statistic
        expected = {**entry["t_at"], entry["max_abs_t_index"]: entry["t_at_max"]}
        np.testing.assert_allclose(t[list(map(int, expected))], list(expected.values()), atol=1e-9)


@pytest.mark.parametrize(
    ("path", "array", "shape"),
    [
        ("cw-legacy-2017", None, (2, 24_000)),
        ("kyber512-stm32f3-npz", "poly0_distinguisher_queries", (3, 24_400)),
        ("format-only-trs", None, (90, 500)),
        ("format-only-trs-v2", None, (1, 528)),
        ("format-only-lecroy-trc/pulse.trc", None, (1, 502)),
        ("format-only-lecroy-trc/pulse_sequence.trc", None, (20, 502)),
        ("format-only-lecroy-trc/issue_1.trc", None, (1, 100_002)),
    ],
)
def test_sets_without_classes_open(path, array, shape):
    assert opened(ROOT / path, array=array).read().shape == shape


def test_a_waveform_without_its_samples_is_refused():
    with refused("announces 400,400 samples, and holds 0"):
        opened(ROOT / "format-only-lecroy-trc/header.trc")


def test_version_1_of_trs_reads_as_in_trsfile():
    found = opened(path := ROOT / "format-only-trs/90x500xfloat.trs")
    with trsfile.open(path) as file:
        same(found.read(), [trace.samples for trace in file])
        same(found.field("data"), [list(trace.parameters["LEGACY_DATA"].value) for trace in file])
