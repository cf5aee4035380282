"""Keeps a compiler from inlining a function that the campaign replaces, or relying on its body."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from leakbench.capture.image.cache import remembered
from leakbench.capture.image.elf import parsed

_TOKEN = re.compile(r"""^\s*#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|[{}();=]""", re.MULTILINE)
_INLINING = re.compile(r"\b(static|extern|(__)?((always|gnu)_)?inline(__)?)\b")


def declares(text: str, function: str) -> bool:
    """`text` is preprocessed C, as everywhere here."""
    return function in text and any(_declarations(text, function))


def weakened(text: str, function: str) -> str | None:
    """With the function weak, so that another could take its place. `None` if it has no body."""
    found = list(_declarations(text, function)) if function in text else []
    if not any(has_body for _, _, has_body in found):
        return None
    for start, name, _ in reversed(found):
        lines = text[start:name].split("\n")
        head = "\n".join(x if x.lstrip()[:1] == "#" else _INLINING.sub("", x) for x in lines)
        text = f"{text[:start]}{head} __attribute__((weak)) {text[name:]}"
    return text


def _declarations(text: str, function: str) -> Iterator[tuple[int, int, bool]]:
    """Of each one at file scope: where it begins, where its name is, and whether a body follows."""
    depth, start, name, initialising = 0, 0, None, False
    for token in _TOKEN.finditer(text):
        word = token[0]
        if not depth:
            if word == function and not initialising and text[token.end() :].lstrip()[:1] == "(":
                name = token.start()
            elif word in "{;" and name is not None:
                yield start, name, word == "{"
                name = None
            initialising = word == "=" or (initialising and word != ";")
        depth += (word in "{(") - (word in "})")
        if not depth and word in "};":
            start = token.end()


@remembered
def references(code: bytes) -> dict[str, int]:
    """How often an object file's code calls each function, or takes its address."""
    elf, counts = parsed(code), Counter[str]()
    section: Any
    for section in elf.iter_sections("SHT_REL"):
        if section.name.startswith(".rel.text"):
            symbols: Any = elf.get_section(section["sh_link"])
            names = (symbols.get_symbol(r["r_info_sym"]).name for r in section.iter_relocations())
            counts.update(names)
    return counts
