"""Which core a file was compiled for."""

import contextlib
import re

from leakbench.capture.image.cache import remembered
from leakbench.capture.image.elf import parsed

_ARMV7, _ARMV7E_M = 10, 13
# The values of Tag_CPU_arch, from the addenda to the Arm ABI.
_CORES = {
    11: "a Cortex-M0, M0+ or M1 (ARMv6-M)",
    12: "a Cortex-M0, M0+ or M1 (ARMv6-M)",
    16: "a Cortex-M23 (ARMv8-M Baseline)",
    17: "a Cortex-M33 (ARMv8-M Mainline)",
    21: "a Cortex-M55 or M85 (ARMv8.1-M)",
}


@remembered
def other_core(code: bytes) -> str | None:
    """`code` is an ELF or object file. `None` for a Cortex-M4, and where the file does not say."""
    tags: dict[str, int] = {}
    with contextlib.suppress(Exception):  # the parser raises many kinds of error
        for section in parsed(code).iter_sections("SHT_ARM_ATTRIBUTES"):
            for vendor in section.iter_subsections("aeabi"):  # type: ignore[attr-defined]
                for scope in vendor.iter_subsubsections():
                    tags |= {each.tag: each.value for each in scope.iter_attributes()}
    architecture, profile = tags.get("TAG_CPU_ARCH"), tags.get("TAG_CPU_ARCH_PROFILE")
    if architecture == _ARMV7E_M:
        # The M7 has the M4's architecture. Clang names the core, and gcc records its options.
        return "a Cortex-M7" if re.search(rb"(\x05|-mcpu=)cortex-m7\b", code) else None
    if architecture == _ARMV7 and profile == ord("M"):
        return "a Cortex-M3 (ARMv7-M)"
    return _CORES.get(architecture, "a core that is not a Cortex-M") if architecture else None
