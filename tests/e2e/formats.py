"""Writes tensor files byte by byte, as other programs do, and decodes narrow floats. Shares nothing with rankcheck."""

import json
import struct

import numpy as np


def bf16_bits(values):
    """Of values that bf16 holds."""
    return (np.asarray(values, "f4").view("u4") >> 16).astype("u2")


def e4m3(codes):
    exponent, mantissa = (codes >> 3 & 15).astype(int), codes & 7
    size = np.where(exponent > 0, np.ldexp(1 + mantissa / 8, exponent - 7), mantissa / 512)
    return np.where(codes & 127 == 127, np.nan, np.where(codes & 128, -size, size))


def e5m2(codes):
    return (codes.astype("u2") << 8).view("f2").astype("f8")


def e8m0(codes):
    return np.where(codes == 255, np.nan, np.ldexp(1.0, codes.astype(int) - 127))


def npy(descr, shape, data, *, version=1, fortran=False):
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY" + bytes([version, 0]) + struct.pack("<H" if version == 1 else "<I", len(header)) + header + data


def with_header(header, data):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors(**tensors):
    """Each is (type, array), or (type, array, shape)."""
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, (dtype, array, *shape) in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": dtype, "shape": shape[0] if shape else array.shape, "data_offsets": offsets}
        data += array.tobytes()
    return with_header(header, data)


def read_safetensors(path):
    """Each tensor's type, shape and bytes."""
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    return {
        name: (each["dtype"], each["shape"], content[start:][slice(*each["data_offsets"])])
        for name, each in json.loads(content[8:start]).items()
    }
