"""Hashes of a model's source, to tell whether it is the one that a checkpoint or a sweep's table came from."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any


def file_hash(path: Path) -> str:
    """The SHA-256 of a file followed by the siblings that it imports, in order of name; "" if it cannot be read."""
    finder = ModuleFinder([str(path.parent)])
    with contextlib.suppress(Exception):  # a sibling that does not parse is the loader's to report, if it matters
        finder.run_script(str(path))
    found = [vars(module)["__file__"] for name, module in sorted(finder.modules.items()) if name != "__main__"]
    try:
        return hashlib.sha256(b"".join(Path(file).read_bytes() for file in (path, *found) if file)).hexdigest()
    except OSError:
        return ""


def function_hash(function: Callable[..., Any]) -> str:
    try:
        return hashlib.sha256(inspect.getsource(function).encode()).hexdigest()
    except (OSError, TypeError, SyntaxError):
        return ""
