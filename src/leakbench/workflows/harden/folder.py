"""The files of the output folder: the rewritten sources, and the campaign that builds them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from leakbench.capture.assembly.instruction import Instruction
from leakbench.capture.assembly.write import assembly, comment
from leakbench.capture.campaign import flags
from leakbench.capture.campaign.layers import Layers, rebase_paths
from leakbench.capture.campaign.libraries import with_libraries
from leakbench.capture.campaign.paths import BUNDLED, FIRMWARE, PACKAGE
from leakbench.capture.image.generators import PLAIN, Generator
from leakbench.capture.image.headers import library_folders
from leakbench.common.errors import InputError
from leakbench.render.wording import hardening as wording
from leakbench.results.hardening import Change, RewrittenFile
from leakbench.workflows.harden.declarations import declarations, successes
from leakbench.workflows.harden.draft import Draft
from leakbench.workflows.harden.sources import Source

CAMPAIGN, DECLARATIONS = "campaign.toml", "replaced-generators.c"


def earlier_files(draft: Draft, out: Path) -> list[str]:
    """What an earlier `harden` wrote there. Refuses to risk replacing anything else."""
    inputs = {draft.campaign.path.resolve(), *(source.path.resolve() for source in draft.sources)}
    inputs |= {path.resolve() for path in draft.campaign.writers.values()}
    ours = [
        path.name
        for path in (*out.glob("*.s"), out / CAMPAIGN, out / DECLARATIONS)
        if _is_ours(path) and path.resolve() not in inputs
    ]
    for name in (CAMPAIGN, DECLARATIONS, *(source.name for source in draft.sources)):
        if name not in ours and os.path.lexists(out / name):
            raise InputError(f"{out / name}: harden could replace this file; use another --out")
    return ours


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return wording.MARK.encode() in file.readline(200)
    except OSError:
        return False


def rewritten_file(draft: Draft, source: Source) -> RewrittenFile:
    assert source.listing
    shown = _shown(source.path, draft.campaign.folder)

    def heading(instruction: Instruction) -> str:
        place = draft.locate(instruction)
        if not place or not place.file:
            return ""
        is_c = not place.file.lower().endswith((".s", ".inc", ".i"))
        return f"{Path(place.file).name}:{place.line}" + f"  {place.source}" * is_c

    preamble = map(comment, wording.preamble(shown, Path(draft.campaign.tables.test.model).name))
    body = assembly(source.listing, draft.layout, source.name, heading)
    text = "\n".join([*preamble, body])
    added = (
        item
        for section in source.listing.sections
        for item in draft.layout.get(section, ())
        if isinstance(item, Instruction) and item.comment
    )
    numbers = (n for n, line in enumerate(text.split("\n"), 1) if re.match(r" .* @ ", line))
    changes = []
    for number, item in zip(numbers, added, strict=True):
        place = draft.locate(item)
        file, line = (place.file, place.line) if place else (None, None)
        changes.append(Change(number, item.assembly, item.comment, file, line))
    lines = tuple(f"{file}:{line}" for file, line in sorted(source.barrier_lines) if file)
    return RewrittenFile(source.name, shown, source.compilation, lines, tuple(changes), text)


def campaign_files(draft: Draft, out: Path) -> dict[str, str]:
    files = {CAMPAIGN: _campaign(draft, out)}
    if generators := _undeclared(draft):
        files[DECLARATIONS] = "\n".join([f"/* {wording.MARK}. */", *declarations(generators), ""])
    return files


def _undeclared(draft: Draft) -> dict[str, Generator]:
    """Those that no prototype would be taken for."""
    kinds, was_c = draft.campaign.tables.randomness.kinds, any(s.is_compiled for s in draft.changed)
    return {
        name: generator
        for name, generator in draft.original.generators.items()
        if was_c and name.isidentifier() and generator != PLAIN[kinds[name]]
    }


def _campaign(draft: Draft, out: Path) -> str:
    """The campaign with its bases and libraries written out, and its paths leading from `out`."""
    campaign, out, changed = draft.campaign, out.resolve(), draft.changed
    tables, content = campaign.tables, with_libraries(Layers.read(campaign.path))
    test = content.setdefault("test", {})
    test |= {"model": tables.test.model, "traces": tables.test.traces, "seed": tables.test.seed}
    test.pop("expect", None)
    for name, data in tables.data.items():
        if data.shares > 1:
            content["data"][name]["sharing"]["shares"] = data.shares
    content["firmware"] = tables.firmware.dump_given()  # with the options
    renamed = {source.path.name: source.name for source in changed}
    content = {k: v if k == "firmware" else _renamed(v, renamed) for k, v in content.items()}
    rebase_paths(content, campaign.folder, out)

    firmware, own = content["firmware"], draft.sources[:-1]
    listed = [source for source in draft.sources if source in own or source in changed]
    firmware["sources"] = [s.name if s in changed else _shown(s.path, out) for s in listed]
    if generators := _undeclared(draft):
        firmware["sources"].append(DECLARATIONS)
        content["randomness"].setdefault("returns", {}).update(successes(generators))
    # The assembly is for one number of shares.
    if macro := firmware.pop("shares_define", None):
        shares = max(data.shares for data in tables.data.values())
        firmware["defines"] = {**firmware.get("defines", {}), macro: shares}
    include = list(map(campaign.resolve, tables.firmware.include))
    if include := include + library_folders([source.path for source in own], include):
        firmware["include"] = [_shown(folder, out) for folder in dict.fromkeys(include)]
    if tables.firmware.cflags:
        moved = flags.moved(flags.split(tables.firmware.cflags), campaign.folder, out)
        firmware["cflags"] = flags.as_entries(moved)
    content["description"] = f"{tables.description or campaign.name} (rewritten by harden)"
    return f"# {wording.MARK}.\n{tomlkit.dumps(content)}"


def _shown(path: Path, folder: Path) -> str:
    if path.is_relative_to(FIRMWARE):
        return BUNDLED + path.relative_to(PACKAGE).as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


def _renamed(value: Any, files: Mapping[str, str]) -> Any:
    """A symbol that is named with its file, as in "poly.c:reduce", is now in another file."""
    if isinstance(value, dict):
        return {key: _renamed(inner, files) for key, inner in value.items()}
    if isinstance(value, list):
        return [_renamed(inner, files) for inner in value]
    if isinstance(value, str) and (file := value.rpartition(":")[0]) in files:
        return files[file] + value.removeprefix(file)
    return value
