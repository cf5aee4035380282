import errno
import json
import os
import shutil

import estraces
import numpy as np
import pytest

from leakbench.datasets.native import manifest
from leakbench.datasets.native import writer as writer_module
from leakbench.datasets.native.writer import DatasetWriter, check_resumable
from tests.datasets.common import DTYPES, contents, opened, refused, same, shard, texts

RUN = {"target": "cw-f303", "scope": {"gain_db": 25.0, "samples": 70}}


def write(folder, count=3, finish=True):
    with DatasetWriter(folder, RUN, circumstances={"host": "bench"}) as writer:
        for number in range(len(writer.shards), count):
            writer.add(shard(number, notes={"retries": number}))
        if finish:
            writer.finish()
    return folder


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_capture_of_any_type_comes_back(tmp_path, dtype):
    with DatasetWriter(tmp_path, RUN) as writer:
        writer.add(written := shard(0, dtype=dtype))
        writer.finish()
    found = opened(tmp_path)
    same(found.read(), written.traces)
    same(found.field("x"), written.buffers["x"])
    assert (found.provenance, found.sample_map, found.reached()) == (RUN, None, None)


def test_what_only_some_shards_have_is_filled_in(tmp_path):
    reached = np.random.default_rng(1).random((12, 70)) < 0.5
    with DatasetWriter(tmp_path, RUN) as writer:
        writer.add(shard(0))
        writer.add(shard(1, reached=reached, after={"x": texts(seed=9)}, fixed_value=1))
    found = opened(tmp_path)
    assert found.reached(0, 12) is None
    same(found.reached(11, 24, slice(3, 60)), np.vstack([np.ones(70), reached])[:, 3:60])
    same(found.field("x_after"), np.vstack([texts(seed=0), texts(seed=9)]))
    same(found.fixed_value(10, 14), [0, 0, 1, 1])
    assert found.fixed_values == 2


def test_a_shard_opens_by_itself(tmp_path):
    path = write(tmp_path) / "000001.h5"
    theirs = estraces.read_ths_from_ets_file(path)
    same(theirs.samples[:], shard(1).traces)
    same(theirs.group[:, 0], shard(1).group)
    same(opened(path).read(), shard(1).traces)


def test_an_unfinished_set_opens_with_a_warning_and_resumes(tmp_path):
    found = opened(write(tmp_path / "a", 2, finish=False))
    assert (found.traces, found.complete) == (24, False)
    assert "stopped after 24 traces" in found.warnings[0]
    with DatasetWriter(tmp_path / "a", RUN) as writer:
        assert [entry["notes"] for entry in writer.shards] == [{"retries": 0}, {"retries": 1}]
    assert contents(write(tmp_path / "a")) == contents(write(tmp_path / "b"))


def test_a_flipped_bit_anywhere_is_an_error(tmp_path):
    random = np.random.default_rng(3)
    for name, sound in contents(write(tmp_path)).items():
        for at in random.integers(0, len(sound), 25):
            damaged = bytearray(sound)
            damaged[at] ^= 1 << random.integers(8)
            (tmp_path / name).write_bytes(damaged)
            with refused(name):
                opened(tmp_path).read()
        with refused(name):
            write(tmp_path)
        (tmp_path / name).write_bytes(sound)


def test_a_missing_or_short_part_is_named_at_once(tmp_path):
    os.truncate(write(tmp_path) / "000002.h5", 100)
    with refused("000002.h5: has 100 bytes"):
        opened(tmp_path)
    (tmp_path / "000001.h5").unlink()
    for use in (opened, write):
        with refused("000001.h5: this part of the dataset is missing"):
            use(tmp_path)
    (tmp_path / "manifest.json").unlink()
    with refused("its manifest.json is missing"):
        opened(tmp_path)


def test_a_later_version_is_refused(tmp_path):
    later = manifest.load(write(tmp_path)) | {"version": 2}
    (tmp_path / "manifest.json").write_text(json.dumps(later))
    with refused("has format version 2, and this leakbench reads version 1"):
        opened(tmp_path)


def test_a_second_writer_is_refused(tmp_path):
    with DatasetWriter(tmp_path, RUN):
        for use in (DatasetWriter, check_resumable):
            with refused("another run is writing this dataset"):
                use(tmp_path, RUN)
    assert opened(write(tmp_path)).traces == 36


def test_nothing_else_is_written_into_a_folder(tmp_path):
    before = contents(write(tmp_path / "a", finish=False))
    with refused("differs in scope.gain_db"):
        DatasetWriter(tmp_path / "a", RUN | {"scope": {"gain_db": 30.0, "samples": 70}})
    with refused("holds the traces of another run"):
        DatasetWriter(tmp_path / "a", {"target": "cw-f303"})
    with DatasetWriter(tmp_path / "a", RUN) as writer, refused("another size or type"):
        writer.add(shard(3, dtype="f4"))
    assert contents(tmp_path / "a") == before
    with refused("has files but no manifest.json"):
        DatasetWriter(tmp_path, RUN)


@pytest.mark.parametrize("room", range(16))
def test_a_full_disk_at_any_write_is_an_error_and_resumes(tmp_path, monkeypatch, room):
    answers = iter([None] * room)

    def fsync(_):
        if next(answers, "full"):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with refused("No space left on device, with"):
            write(tmp_path / "a")
    assert not list(tmp_path.glob("a/*.partial"))
    assert contents(write(tmp_path / "a")) == contents(write(tmp_path / "b"))


def test_the_bytes_written_for_a_shard_do_not_grow_with_their_number(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(writer_module, "_flush_folder", lambda _: None)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    real = writer_module._write
    monkeypatch.setattr(
        writer_module, "_write", lambda *a: (sizes.extend(map(len, a[2:])), real(*a))
    )
    write(tmp_path / "a", 10)
    few = sum(sizes)
    write(tmp_path / "b", 200)
    assert sum(sizes) - few < 21 * few


def test_a_killed_writer_leaves_its_shards_in_the_journal(tmp_path):
    with DatasetWriter(tmp_path / "a", RUN, circumstances={"host": "bench"}) as writer:
        for number in range(3):
            writer.add(shard(number, notes={"retries": number}))
        killed = shutil.copytree(tmp_path / "a", tmp_path / "killed")
    assert opened(killed).traces == 36
    journal = killed / manifest.JOURNAL
    sound = journal.read_bytes()
    journal.write_bytes(sound.replace(b"000001", b"000007"))
    with refused("checksum of line 2 is wrong"):
        opened(killed)
    journal.write_bytes(sound[:-9])
    assert opened(killed).traces == 24
    assert contents(write(killed, 5)) == contents(write(tmp_path / "b", 5))
