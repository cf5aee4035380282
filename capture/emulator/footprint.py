"""The memory that a run takes besides its sums, estimated before it starts."""

from leakbench import _engine
from leakbench.capture.bench import Bench
from leakbench.common.memory import free_bytes

# A reference gets each element as 64 bits, and some are copied while they are split and packed.
BYTES_PER_ELEMENT = 12
# The engine has a cell for each word of RAM that is written, whether or not the lanes differ in it.
BYTES_PER_CELL = 36


def thread_bytes(bench: Bench, stack_bytes: int = 0) -> int:
    """Each lane has its own copy of the stack and the buffers: in the engine, and in the job."""
    buffers = bench.buffers.by_name.values()
    varying = [buffer for buffer in buffers if buffer.data.role != "public"]
    lane = stack_bytes + sum(2 * buffer.packing.size for buffer in varying)
    inputs = (buffer.data for buffer in varying if buffer.data.role != "output")
    lane += sum(BYTES_PER_ELEMENT * data.count * data.shares for data in inputs)
    ram = sum(size for _, size, writable in bench.memory.regions if writable)
    return _engine.LANES * lane + BYTES_PER_CELL * ram // 4


def room_for_sums(bench: Bench, threads: int) -> int:
    """A quarter stays free for the t-curves. Raises `InputError` if the threads do not fit."""
    free, each = free_bytes() * 3 // 4, thread_bytes(bench)
    if threads * each > free:
        remedy = f"use --jobs {free // each}" if each <= free else "test smaller buffers"
        message = f"each thread needs {each >> 20:,} MiB, and {free >> 20:,} are free; {remedy}"
        raise bench.campaign.error("data", message)
    return free - threads * each
