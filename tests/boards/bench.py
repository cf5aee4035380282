"""Software boards, and small gadgets to run on them."""

import json
from pathlib import Path

import numpy as np

import leakbench
from leakbench.capture.boards.settings import load_settings
from leakbench.capture.boards.software.board import SoftwareBoard
from leakbench.datasets.traceset import open_traces
from tests.project import Project, output, secret

BOTH = ("cw-f303", "cw-f407")
GADGETS = Path(__file__).with_name("gadgets.c")
MISBEHAVIOURS = ("missed_trigger", "bad_crc", "hang", "reset", "lost_lock", "unplug", "stale_count")


def board_of(target="cw-f303", **software):
    return SoftwareBoard(load_settings(target, {"software": software}))


def run(campaign, target="cw-f303", on=True, out=None, traces=None, options=None, **settings):
    """`on` is a board to use again."""
    return leakbench.run(
        campaign,
        target=target,
        simulate_board=on,
        board=settings,
        out=out,
        traces=traces,
        jobs=1,
        **options or {},
    )


def gadget(project, function, args=("y", "x"), firmware=None, **tables):
    """One of gadgets.c, with one fixed value. Campaigns in one folder share what is built, so
    those with no file of the project's own go to the same."""
    project = project if "reference" in tables else Project(project.folder.with_name("gadgets"))
    tables.setdefault("data", {"x": secret(fixed=0), "y": output()})
    return project.campaign(
        function, args, firmware={"sources": [GADGETS], **(firmware or {})}, **tables
    )


def samples_in(out):
    stored = open_traces(out / "dataset")
    return np.array(stored.read(0, stored.traces))


def manifest_in(out):
    return json.loads((out / "dataset" / "manifest.json").read_text())


def shards_in(out):
    return [path.read_bytes() for path in sorted((out / "dataset").glob("*.h5"))]
