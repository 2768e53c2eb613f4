"""A recorded raster: a .npy file for each field, which grows along its first axis, and `tick.npy` for that axis.

Frames are appended before a header counts them, and `tick.npy` is counted last. So every file can always be opened, and
holds at least the ticks that are listed.
"""

import itertools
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


def _padded(frame: NDArray[Any], dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A frame in a type and a shape that hold it. What it lacks is NaN, or else 0."""
    if frame.shape == shape:
        return frame.astype(dtype, copy=False)
    whole = np.full(shape, np.nan, dtype) if dtype.kind == "f" else np.zeros(shape, dtype)
    whole[tuple(map(slice, frame.shape))] = frame
    return whole


def _append(path: Path, kept: int, frames: list[NDArray[Any]], renumbering: dict[int, int]) -> None:
    """A file is written anew if its field has come, or has changed, or if a longer text has."""
    absent = np.zeros((kept, *[0] * frames[0].ndim), frames[0].dtype)
    earlier = np.load(path, mmap_mode="r")[:kept] if kept and path.exists() else absent
    if earlier.ndim != absent.ndim or len(earlier) < kept:  # a namesake, from ticks that a resumed run has replaced
        earlier = absent
    dtype = np.result_type(earlier.dtype, *{frame.dtype for frame in frames})
    shape = tuple(map(max, earlier.shape[1:], frames[0].shape))
    is_anew = not kept or bool(renumbering) or (dtype, shape) != (earlier.dtype, earlier.shape[1:])
    target = path.with_name(".unfinished") if is_anew else path
    with open(target, "wb" if is_anew else "r+b") as file:
        file.seek(_HEADER_BYTES + (0 if is_anew else earlier.nbytes))
        for old in earlier if is_anew else ():
            new = _padded(np.array(old), dtype, shape)
            for number, now in renumbering.items():
                new[tuple(map(slice, old.shape))][old == number] = now
            file.write(new.data)
        for frame in frames:
            file.write(_padded(frame, dtype, shape).data)
        file.flush()
        _write_header(file, dtype, (kept + len(frames), *shape))
    target.replace(path)


def _renumbering(old: dict[str, str], new: dict[int, str]) -> dict[int, int]:
    """Where an enum's members have gone. One that it has lost gets a free number, and joins `new`."""
    for name in (name for name in old.values() if name not in new.values()):
        new[next(number for number in itertools.count() if number not in new)] = name
    numbers = {name: number for number, name in new.items()}
    return {int(number): numbers[name] for number, name in old.items() if numbers[name] != int(number)}


def write_frames(folder: Path, frames: dict[int, dict[str, Any]], about: dict[str, Any]) -> Iterator[Path]:
    """Append each tick's fields, and yield the files. A field that is itself named `tick` becomes `Raster.tick`."""
    folder.mkdir(parents=True, exist_ok=True)
    kept = int(np.searchsorted(ticks_in(folder), min(frames)))
    before = (folder / ABOUT).read_text() if kept else "{}"
    members, old = (
        {name: dict(names) for name, names in about["members"].items()},
        json.loads(before).get("members", {}),
    )
    renumberings = {name: _renumbering(old.get(name, {}), names) for name, names in members.items()}
    for name in frames[min(frames)]:
        path = folder / (f"{folder.name}.{name}.npy" if name == TICK else f"{name}.npy")
        _append(path, kept, [frame[name] for frame in frames.values()], renumberings.get(name, {}))
        yield path
    if (text := json.dumps(about | {"members": members}, indent=2) + "\n") != before:
        (folder / ABOUT).write_text(text)
        yield folder / ABOUT
    _append(folder / f"{TICK}.npy", kept, [np.array(tick, np.int64) for tick in frames], {})
    yield folder / f"{TICK}.npy"


def cut_frames_after(folder: Path, tick: int) -> None:
    kept = int(np.searchsorted(ticks_in(folder), tick, side="right"))
    for path in sorted(folder.glob("*.npy"), key=lambda path: path.stem != TICK):
        with open(path, "r+b") as file:
            np.lib.format.read_magic(file)
            (_, *shape), _, dtype = np.lib.format.read_array_header_1_0(file)
            _write_header(file, dtype, (kept, *shape))
            file.truncate(_HEADER_BYTES + kept * math.prod(shape) * dtype.itemsize)
