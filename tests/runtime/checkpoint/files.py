"""A checkpoint file taken apart and put together from `docs/checkpoints.md` alone, with no code of the product's."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

MAGIC = bytes.fromhex("89 54 49 43 4b 46 45 4e 43 45 0d 0a 1a 0a 00 00")


def take_apart(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    data = path.read_bytes()
    magic, version, manifest_size, size = struct.unpack_from("<16sQQQ", data)
    assert (magic, version, size) == (MAGIC, 1, len(data))
    assert (data[40:48], data[-8:]) == (xxh3_64_digest(data[:40]), xxh3_64_digest(data[48:-8]))
    manifest = json.loads(data[48 : 48 + manifest_size])
    arrays = {
        name: np.ndarray(entry["shape"], entry["dtype"], data, 48 + manifest_size + entry["offset"]).copy()
        for name, entry in manifest.pop("arrays").items()
    }
    return manifest, arrays


def put_together(path: Path, manifest: dict[str, Any], arrays: dict[str, Any], version: int = 1) -> Path:
    index, data = {}, b""
    for name, array in arrays.items():
        index[name] = {"dtype": array.dtype.str, "shape": array.shape, "offset": len(data)}
        data += array.tobytes()
    text = json.dumps({"arrays": index, **manifest}).encode()
    header = struct.pack("<16sQQQ", MAGIC, version, len(text), 56 + len(text) + len(data))
    path.write_bytes(header + xxh3_64_digest(header) + text + data + xxh3_64_digest(text + data))
    return path
