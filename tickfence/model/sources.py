"""Hashes of a model's source, to tell whether it is the one that a checkpoint or a sweep's table came from."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any


def files_of(path: Path) -> list[Path]:
    """A file, and then the siblings that it imports, in order of name."""
    finder = ModuleFinder([str(path.parent)])
    with contextlib.suppress(Exception):  # a sibling that does not parse is the loader's to report, if it matters
        finder.run_script(str(path))
    found = [vars(module)["__file__"] for name, module in sorted(finder.modules.items()) if name != "__main__"]
    return [path, *(Path(file) for file in found if file)]


def file_hash(path: Path) -> str:
    """The SHA-256 of its `files_of`; "" if one cannot be read."""
    try:
        return hashlib.sha256(b"".join(file.read_bytes() for file in files_of(path))).hexdigest()
    except OSError:
        return ""


def function_hash(function: Callable[..., Any]) -> str:
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()
    except (OSError, TypeError, SyntaxError):
        return ""
