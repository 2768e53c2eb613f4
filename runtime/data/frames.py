"""A recorded raster: a .npy file for each field, which grows along its first axis, and `tick.npy` for that axis.

Frames are appended before a header counts them, and `tick.npy` is counted last. So every file can always be opened, and
holds at least the ticks that are listed.
"""

import json
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .names import TICK

ABOUT = "raster.json"
_HEADER_BYTES = 256


def _write_header(file: BinaryIO, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    """Write a .npy header. It always has one length, so that the count can change in place."""
    text = repr({"descr": dtype.str, "fortran_order": False, "shape": shape}).ljust(_HEADER_BYTES - 11) + "\n"
    file.seek(0)
    file.write(np.lib.format.magic(1, 0) + struct.pack("<H", len(text)) + text.encode())
    file.flush()


def ticks_in(folder: Path) -> NDArray[Any]:
    return np.load(path) if (path := folder / f"{TICK}.npy").exists() else np.zeros(0, np.int64)


def _append(path: Path, kept: int, frames: list[NDArray[Any]]) -> None:
    """A file of text is written anew if a longer one has come."""
    if frames[0].dtype.kind == "U":
        earlier = np.load(path, mmap_mode="r")[:kept] if kept else frames[0][:0]
        widest = np.result_type(earlier.dtype, *{frame.dtype for frame in frames})
        frames, kept = ([*earlier, *frames], 0) if kept and widest != earlier.dtype else (frames, kept)
    else:
        widest = frames[0].dtype
    target = path if kept else path.with_name(".unfinished")
    with open(target, "r+b" if kept else "wb") as file:
        file.seek(_HEADER_BYTES + kept * frames[0].size * widest.itemsize)
        for frame in frames:
            file.write(frame.astype(widest, copy=False).data)
        file.flush()
        _write_header(file, widest, (kept + len(frames), *frames[0].shape))
    target.replace(path)


def write_frames(folder: Path, frames: dict[int, dict[str, Any]], about: dict[str, Any]) -> Iterator[Path]:
    """Append each tick's fields, and yield the files. A field that is itself named `tick` becomes `Raster.tick`."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (kept := int(np.searchsorted(ticks_in(folder), min(frames)))):
        (folder / ABOUT).write_text(json.dumps(about, indent=2) + "\n")
        yield folder / ABOUT
    fields = {name: [frame[name] for frame in frames.values()] for name in frames[min(frames)]}
    files = {f"{folder.name}.{name}" if name == TICK else name: arrays for name, arrays in fields.items()}
    for name, arrays in (*files.items(), (TICK, [np.array(tick, np.int64) for tick in frames])):
        _append(folder / f"{name}.npy", kept, arrays)
        yield folder / f"{name}.npy"


def cut_frames_after(folder: Path, tick: int) -> None:
    kept = int(np.searchsorted(ticks_in(folder), tick, side="right"))
    for path in sorted(folder.glob("*.npy"), key=lambda path: path.stem != TICK):
        with open(path, "r+b") as file:
            np.lib.format.read_magic(file)
            (_, *shape), _, dtype = np.lib.format.read_array_header_1_0(file)
            _write_header(file, dtype, (kept, *shape))
            file.truncate(_HEADER_BYTES + kept * math.prod(shape) * dtype.itemsize)
