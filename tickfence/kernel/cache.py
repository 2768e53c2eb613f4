"""Machine code on disk, under a key that covers all it was made from.

An entry is a SHA-256 of the rest, then the payload. It is published by rename, and one that does
not match its hash is a miss. With no writable folder there is no cache, and no error.
"""

import contextlib
import functools
import gc
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import llvmlite
import numpy

from .helpers import helpers
from .machine import has_assertions, host

_MAX_ENTRIES = 4096

# Entries passed in memory: a precompiling child records each in `used`, and its parent puts them in `lent`.
used: dict[str, bytes] | None = None
lent: dict[str, bytes] = {}


def folder() -> Path:
    if chosen := os.environ.get("TICKFENCE_CACHE"):
        return Path(os.path.expanduser(chosen))
    for base in (os.environ.get("XDG_CACHE_HOME", ""), "~/.cache"):
        if os.path.isabs(base := os.path.expanduser(base)):
            return Path(base) / "tickfence"
    return _temporary_folder()


def _temporary_folder() -> Path:
    """A cache folder for a user with no home. Entries get executed, so there is none if others could write it."""
    with contextlib.suppress(OSError):
        path = Path(tempfile.gettempdir()) / f"tickfence-cache-{os.geteuid()}"
        path.mkdir(mode=0o700, exist_ok=True)
        if (found := path.lstat()).st_uid == os.geteuid() and not found.st_mode & 0o077:
            return path
    return Path(os.devnull) / "tickfence"


@functools.cache
def _build() -> bytes:
    """The versions beneath our code, the processor, and whether assertions are on."""
    return repr((sys.version, llvmlite.__version__, numpy.__version__, host(), has_assertions())).encode()


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` returned for this key, in any process. The key must cover the source that `make` depends on."""
    name = hashlib.sha256(_build() + key.encode()).hexdigest()
    payload = lent.get(name) or _stored(folder() / name, make)
    if used is not None:
        used[name] = payload
    return payload


def _read(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    return None


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes many objects that last, through all of which the collector would go again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _stored(path: Path, make: Callable[[], bytes]) -> bytes:
    if (payload := _read(path)) is not None:
        return payload
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(path.parent, os.W_OK):
        helpers.start()
    with helpers.making(int(path.name[:12], 16)), _without_collection():
        if (payload := _read(path)) is None:
            payload = make()
            with contextlib.suppress(OSError):
                _publish(path, hashlib.sha256(payload).digest() + payload)
    return payload


def _publish(path: Path, entry: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise
    if len(os.listdir(path.parent)) > _MAX_ENTRIES:
        entries = path.parent.glob("[0-9a-f]" * 64)
        for oldest in sorted(entries, key=os.path.getatime)[: _MAX_ENTRIES // 4]:
            oldest.unlink()
