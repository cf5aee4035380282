"""Writes the traces of a run as a dataset."""

import shutil
from pathlib import Path

import numpy as np

from leakbench.capture.acquisition import Acquisition, Progress
from leakbench.capture.bench import Bench
from leakbench.capture.emulator import Recording
from leakbench.datasets.store import RESERVED_NAMES, DatasetWriter, Shard
from leakbench.errors import InputError
from leakbench.report import Report, location_as_dict


def dataset_bytes(acquisition: Acquisition, samples: float, traces: int) -> int:
    return int(len(acquisition.schedules) * traces * (2 * samples + acquisition.buffer_bytes()))


def check_destination(bench: Bench, folder: Path, size: int) -> None:
    """Refuse before the run what would fail after it."""
    if folder.exists():
        raise InputError(
            f"{folder}: a dataset is never overwritten; remove it, or use another --out"
        )
    for name in bench.buffers.by_name.keys() & set(RESERVED_NAMES):
        raise bench.campaign.error(f"data.{name}", "datasets keep this name; rename it to save one")
    if size > (free := shutil.disk_usage(folder.parent).free):
        raise InputError(f"{folder}: the dataset needs {size >> 20} MiB, and {free >> 20} are free")


def save_dataset(
    bench: Bench, acquisition: Acquisition, report: Report, folder: Path, progress: Progress | None
) -> None:
    addresses = acquisition.tally.addresses()
    provenance = {
        "campaign": report.campaign,
        "tables": bench.campaign.tables.model_dump(by_alias=True, exclude_unset=True),
        **{
            key: getattr(report, key)
            for key in ("target", "traces", "fixed_values", "settings", "firmware")
        },
        "versions": report.run["versions"],
    }
    locations = map(bench.source_map.locate, np.unique(addresses).tolist())
    writer = DatasetWriter(folder, provenance, addresses, list(map(location_as_dict, locations)))
    done = 0
    for recording in acquisition.recordings(len(addresses)):
        writer.add(_shard(recording))
        done += len(recording.batch)
        if progress:
            progress(done, report.traces * report.fixed_values)
    writer.finish()


def _shard(recording: Recording) -> Shard:
    batch, after = recording.batch, recording.after
    before = {
        name: np.broadcast_to(rows, after[name].shape) for name, rows in recording.before.items()
    }
    return Shard(
        traces=recording.samples,
        group=batch.in_first_class,
        index=batch.positions,
        fixed_value=batch.fixed_value,
        reached=None if recording.reached.all() else recording.reached,
        buffers=after | before,
        after={
            name: after[name]
            for name, rows in before.items()
            if not np.array_equal(rows, after[name])
        },
    )
