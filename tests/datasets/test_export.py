import errno
import signal
import subprocess
import sys

import estraces
import numpy as np
import pytest
import trsfile

from leakbench.datasets.classes import assign_classes
from leakbench.datasets.export import source as export_source
from leakbench.datasets.export.file import export
from tests.datasets.common import DTYPES, labels, opened, refused, same, saved, texts, traces
from tests.datasets.test_sample import SAMPLE

SUFFIXES = ["ets", "trs", "npz"]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(export_source, "BLOCK_BYTES", 1000)


def by_its_own_library(path):
    """The samples, the plaintexts and the group."""
    if path.suffix == ".npz":
        with np.load(path) as file:
            return file["traces"], file["plaintext"], file["group"]
    if path.suffix == ".ets":
        found = estraces.read_ths_from_ets_file(path)
        return found.samples[:], found.plaintext, found.group
    with trsfile.open(path) as file:
        rows = [(t.samples, t.parameters["INPUT"].value, t.parameters["group"].value) for t in file]
    return tuple(map(np.array, zip(*rows, strict=True)))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_formats_own_library_reads_an_export(tmp_path, suffix, dtype):
    source = saved(tmp_path, traces=traces(dtype=dtype), plaintext=texts())
    warnings = export(assign_classes([source], labels()), path := tmp_path / f"out.{suffix}")
    samples, plaintexts, group = by_its_own_library(path)
    rounded = (suffix, dtype) == ("trs", "<f8")
    same(samples, traces(dtype="f4" if rounded else dtype))
    same(plaintexts, texts())
    same(group[:, 0], labels())
    assert bool(warnings) == rounded
    same(opened(path).read(), samples)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_two_sets_become_one_with_labels(tmp_path, suffix):
    np.savez(tmp_path / "a.npz", traces=traces(5), key=texts(5), group=np.arange(5))
    np.savez(tmp_path / "b.npz", traces=traces(7), group=np.arange(7))
    sets, seen = assign_classes([opened(tmp_path / f"{name}.npz") for name in "ab"]), []
    warnings = export(
        sets, path := tmp_path / f"out.{suffix}", progress=lambda *at: seen.append(at)
    )
    (found,) = assign_classes([opened(path)])
    same(found.traces.read(), np.vstack([traces(5), traces(7)]))
    same(found.classes(), [True] * 5 + [False] * 7)
    same(found.traces.field("group_stored")[:, 0], [*range(5), *range(7)])
    assert warnings == ["field 'key' is left out, as not every set has it alike"]
    assert seen[-1] == (12, 12)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_export_keeps_fixed_values_and_paths(tmp_path, suffix):
    source = opened(SAMPLE)
    export(assign_classes([source]), path := tmp_path / f"out.{suffix}")
    found = opened(path)
    assert found.fields.keys() == source.fields.keys()
    same(found.reached(), source.reached())
    same(found.fixed_value(), source.fixed_value())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_set_without_fields(tmp_path, suffix):
    export([saved(tmp_path, traces=traces())], path := tmp_path / f"out.{suffix}")
    same(opened(path).read(), traces())


def test_nothing_is_overwritten_unasked(tmp_path):
    source = saved(tmp_path, traces=traces())
    (path := tmp_path / "out.ets").write_text("mine")
    with refused("exists, and is not overwritten"):
        export([source], path)
    with refused("is among the files that are being exported"):
        export([source], source.path, overwrite=True)
    assert path.read_text() == "mine"
    export([source], path, overwrite=True)
    same(opened(path).read(), traces())


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    source, path = saved(tmp_path, traces=traces()), tmp_path / "out.npz"
    with refused("File exists"):
        export([source], path, progress=lambda *_: path.write_text("theirs"))
    assert path.read_text() == "theirs"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_export_leaves_nothing(tmp_path, suffix):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with refused("No space left on device"):
        export([saved(tmp_path, traces=traces())], tmp_path / f"out.{suffix}", progress=fail)
    assert [path.name for path in tmp_path.iterdir()] == ["set.npz"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("room", [0, 20, 700, 3000, 30_000])
def test_a_disk_that_fills_at_any_point_is_a_clear_error(tmp_path, monkeypatch, suffix, room):
    monkeypatch.setattr("sys.dont_write_bytecode", True)  # which would be cut short, and kept
    resource = pytest.importorskip("resource")
    source = saved(tmp_path, traces=traces(300), key=texts(300))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with refused("File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            export([source], tmp_path / f"out.{suffix}")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["set.npz"]


@pytest.mark.parametrize(
    ("suffix", "stop"), [("ets", "SIGTERM"), ("trs", "SIGHUP"), ("npz", "SIGINT")]
)
def test_a_stopped_export_leaves_nothing(tmp_path, suffix, stop):
    saved(tmp_path, traces=traces())
    script = f"""
import signal, leakbench
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
stop = lambda *_: signal.raise_signal(signal.{stop})
leakbench.export("set.npz", out="out.{suffix}", progress=stop)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == -getattr(signal, stop)
    assert [path.name for path in tmp_path.iterdir()] == ["set.npz"]


def test_an_ets_file_with_many_fields(tmp_path):
    fields = {f"field{number}": texts(seed=number) for number in range(300)}
    export([saved(tmp_path, traces=traces(), **fields)], path := tmp_path / "out.ets")
    same(opened(path).field("field299"), fields["field299"])


@pytest.mark.parametrize(
    ("arrays", "name", "message"),
    [
        ({"traces": traces(dtype="i8") << 40}, "a.trs", "has values that .trs cannot hold"),
        ({"traces": traces(dtype="f8") * 1e300}, "a.trs", "has values that .trs cannot hold"),
        ({"traces": traces(), "key": texts(width=40_000)}, "a.trs", "32,767 bytes of fields"),
        ({"traces": traces()}, "a.mat", "should end in one of .ets, .trs, .npz"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, arrays, name, message):
    with refused(message):
        export([saved(tmp_path, **arrays)], tmp_path / name)
