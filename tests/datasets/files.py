"""Writes traces in other tools' formats: with their libraries, or after their documents."""

import struct

import h5py
import numpy as np
import trsfile
from trsfile.parametermap import TraceParameterMap
from trsfile.traceparameter import ByteArrayParameter, IntegerArrayParameter


def cw_segment(folder, prefix, samples, plaintexts, count=None):
    """With the spare row and the pickled key that the library leaves."""
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / f"{prefix}traces.npy", np.vstack([samples, 0 * samples[:1]]))
    np.save(folder / f"{prefix}textin.npy", plaintexts)
    np.save(folder / f"{prefix}keylist.npy", plaintexts[:, ::-1])
    np.save(folder / f"{prefix}knownkey.npy", np.array(None))
    (folder / f"config_{prefix}.cfg").write_text(
        f"[Trace Config]\nformat = native\nnumTraces = {count or len(samples)}\n"
        f'prefix = {prefix}\nscopeSampleRate = 0\nscopeName = Lite\nnotes = ""\n'
    )


def cw_project(folder, segments):
    """`segments` has (prefix, samples, plaintexts, enabled)."""
    lines = ["[Trace Management]"]
    for number, (prefix, samples, plaintexts, enabled) in enumerate(segments):
        cw_segment(folder / "p_data" / "traces", prefix, samples, plaintexts)
        lines += [rf"tracefile{number} = p_data\traces\config_{prefix}.cfg"]
        lines += [f"enabled{number} = {enabled}"]
    lines += ["[ChipWhisperer]", "[[General Settings]]", "Project Name = Untitled"]
    (folder / "p.cwp").write_bytes("\r\n".join(lines).encode())
    return folder / "p.cwp"


def hdf5(path, arrays, **storage):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **storage)
    return path


def matlab_73(path, variables, **storage):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in variables.items():
            file.create_dataset(name, data=np.atleast_2d(array).T, **storage)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    return path


def trs_2(path, samples, plaintexts, coding=trsfile.SampleCoding.SHORT):
    with trsfile.open(path, "w", headers={trsfile.Header.TITLE_SPACE: 5}) as file:
        for number, (row, plaintext) in enumerate(zip(samples, plaintexts, strict=True)):
            parameters = TraceParameterMap()
            parameters["INPUT"] = ByteArrayParameter(plaintext.tobytes())
            parameters["COUNT"] = IntegerArrayParameter([-number, 70_000])
            file.append(trsfile.Trace(coding, row, parameters, title="t"))
    return path


def trs_1(path, samples, data, key_offset):
    def tag(code, layout, value):
        return struct.pack(f"<BB{layout}", code, struct.calcsize(layout), value)

    header = tag(0x41, "i", len(samples)) + tag(0x42, "i", samples.shape[1]) + tag(0x43, "B", 2)
    header += tag(0x44, "H", data.shape[1]) + tag(0x6D, "i", key_offset)
    header += tag(0x70, "i", data.shape[1] - key_offset) + b"\x5f\x00"
    path.write_bytes(header + np.hstack([data, samples.astype("<i2").view("u1")]).tobytes())
    return path


def lecroy(path, samples, order="<", gain=0.5, channel=1, prefix=b"#9000000000", note=b"note"):
    header, times = bytearray(346), bytes(16 * len(samples) * (len(samples) > 1))
    header[:8] = b"WAVEDESC"
    blocks = 346, len(note), 0, len(times)
    struct.pack_into(f"{order}hh4i", header, 32, samples.itemsize - 1, order == "<", *blocks)
    struct.pack_into(f"{order}i", header, 116, samples.size)
    struct.pack_into(f"{order}i", header, 144, len(samples))
    struct.pack_into(f"{order}ff", header, 156, gain, 2.0)
    struct.pack_into(f"{order}h", header, 344, channel - 1)
    body = samples.astype(samples.dtype.newbyteorder(order)).tobytes()
    path.write_bytes(prefix + header + note + times + body)
    return path
