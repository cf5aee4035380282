"""From what a caller names to what the workflows take: a campaign, its bench, and a board."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leakbench.capture.bench import Bench
from leakbench.capture.campaign.catalogue import find_one
from leakbench.capture.campaign.file import Campaign
from leakbench.common.errors import InputError
from leakbench.common.paths import StrPath

if TYPE_CHECKING:
    from leakbench.workflows.boards.session import Session


EMULATOR = "emulator"
BoardSettings = StrPath | Mapping[str, Any]


def board_session(
    target: str, board: BoardSettings | None = None, simulate: bool = False
) -> "Session | None":
    """`None` for the emulator."""
    if target != EMULATOR:
        from leakbench.workflows.boards.session import Session

        return Session(target, board, simulate)
    if board or simulate:
        raise InputError("a board's options need --target cw-f303 or cw-f407")
    return None


def load(
    campaign: StrPath,
    shares: int | None = None,
    fault: Mapping[str, Any] | None = None,
    firmware: Mapping[str, Any] | None = None,
    **test: Any,
) -> Campaign:
    """Each of `test` that is not `None` replaces a key of `[test]`."""
    changed = {key: value for key, value in test.items() if value is not None}
    if "orders" in changed:
        changed["orders"] = list(changed["orders"])
    if "model" in changed:
        # A campaign's paths are relative to its file, and a caller's to the working folder.
        model = os.fspath(changed["model"])
        changed["model"] = str(Path(model).absolute()) if model.lower().endswith(".toml") else model
    return Campaign.load(*find_one(campaign), changed, shares, fault, firmware)


def with_test(bench: Bench, **keys: Any) -> Bench:
    """The same firmware and inputs, with other keys in `[test]`."""
    tables = bench.campaign.tables
    tables = tables.changed(test=tables.test.changed(**keys))
    return replace(bench, campaign=replace(bench.campaign, tables=tables))


def bench_of(campaign: Campaign) -> Bench:
    try:
        return Bench.of(campaign)
    except OSError as error:  # such as a folder that may not be entered, or a full disk
        raise InputError(f"{campaign.path}: {error}") from None
