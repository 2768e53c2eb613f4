"""Replace a file so that a crash, a power cut or a full disk leaves either the old one or the new one, whole."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[tuple[int, str, BinaryIO]]:
    """The folder, a spare name in it, and an open file that has no name yet where the file system allows that."""
    if path.exists() and not path.is_file():
        raise OSError(errno.EINVAL, "It is a folder" if path.is_dir() else "It is not a regular file")
    folder, name = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY), f".{path.name[:50]}.{secrets.token_hex(6)}.tmp"
    try:
        try:
            descriptor = os.open(".", os.O_WRONLY | os.O_TMPFILE, 0o666, dir_fd=folder)
        except OSError:
            descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        with open(descriptor, "wb") as file:
            yield folder, name, file
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name, dir_fd=folder)
        os.close(folder)


def sync(files: Iterable[Path]) -> None:
    """Return once these files, and their names, would survive a power cut. One that has been moved is passed over."""
    for path in {place for file in files if file.exists() for place in (file, file.parent)}:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError:
            if not path.is_dir():  # not every file system can sync a folder
                raise
        finally:
            os.close(descriptor)


def check_writable(path: Path) -> None:
    """Raise the `OSError` that `replacing` would begin with, and change nothing."""
    with _draft(Path(os.path.realpath(path))):
        pass


@contextlib.contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path`, or of what it links to, if the block ends well.

    The old file is then deleted, or renamed to `keep_as`.
    """
    path = Path(os.path.realpath(path))
    with _draft(path) as (folder, name, file):
        with contextlib.suppress(OSError):
            os.fchmod(file.fileno(), stat.S_IMODE(path.stat().st_mode))
        yield file
        file.flush()
        os.fsync(file.fileno())
        if not os.fstat(file.fileno()).st_nlink:
            os.link(f"/proc/self/fd/{file.fileno()}", name, dst_dir_fd=folder)
        if keep_as:
            os.rename(path, keep_as)
        os.replace(name, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        with contextlib.suppress(OSError):  # not every file system can sync a folder
            os.fsync(folder)
