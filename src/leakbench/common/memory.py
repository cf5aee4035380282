"""How much more memory this process may take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By the controller's name, which is empty in version 2: the limit, the usage, and the key in
# memory.stat of the files that the kernel would drop first (Linux's admin guide, cgroup v1 and v2).
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def free_bytes() -> int:
    """The least that the machine, the container and the process's own limits leave."""
    return max(min(_in_machine(), *_in_containers(), *_in_process(), 1 << 62), 0)


def _in_machine() -> int:
    with suppress(OSError, ValueError):
        return _bytes_in("/proc/meminfo", "MemAvailable:")
    import psutil  # which is slow to import, and does the same on Linux

    return int(psutil.virtual_memory().available)


def _in_containers() -> Iterator[int]:
    with suppress(OSError):
        for _, name, group in (line.split(":", 2) for line in OWN_CGROUPS.read_text().splitlines()):
            # A container sees its own group at the root, and any parent's limit holds too.
            for level in (Path(group), *Path(group).parents) if name in _CGROUP_FILES else ():
                folder, (limit, usage, idle) = CGROUPS / name / str(level)[1:], _CGROUP_FILES[name]
                with suppress(OSError, ValueError):  # a limit of "max" is none
                    room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                    stat = (folder / "memory.stat").read_text().split()
                    yield room + int(stat[stat.index(idle) + 1])


def _in_process() -> Iterator[int]:
    """These limits count what is reserved, and a growing array reserves up to twice its size."""
    if sys.platform == "linux":
        import resource

        for kind, used in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield (limit - _bytes_in("/proc/self/status", used)) // 2


def _bytes_in(file: str, key: str) -> int:
    """Such files count in KiB."""
    words = Path(file).read_bytes().split()
    return int(words[words.index(key.encode()) + 1]) << 10
