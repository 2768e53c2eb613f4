"""Paths that a user gives."""

import os
from pathlib import Path

from tickfence.errors import ConfigError, suggest


def existing(given: str | os.PathLike[str]) -> Path:
    if not os.path.exists(path := Path(os.path.expanduser(os.fsdecode(given)))):
        hint = suggest(path.name, [other.name for other in path.parent.glob("*")])
        raise ConfigError(f"There is no file {path}. {hint if hint.startswith('Did') else 'Check the path.'}")
    return path
