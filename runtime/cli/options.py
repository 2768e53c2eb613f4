"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tickfence.errors import ConfigError
from tickfence.model.loading import loader
from ..control.settings import pairs, parsed
from ..modules.launch import nan_warnings, parameters_of
from ..world import World
from .console import say

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The model: a Python file.", show_default=False)]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A parameter, or a grid setting such as grid.budget_ms=2."),
]
Port = Annotated[int, typer.Option("--port", min=0, max=65535, metavar="PORT", help="Of the page; 0 picks a free one.")]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The address under which a proxy serves the page.")
]


def existing(path: Path) -> Path:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        hint = f"Did you mean {path}.py?" if Path(f"{path}.py").is_file() else "Give the path of a .py file."
        raise ConfigError(f"The module {path} {problem}. {hint}")
    return path


def model_with(path: Path, assignments: list[str] | None) -> tuple[loader.Module, dict[str, Any]]:
    """A model's module, and its `--set` values."""
    texts = pairs(assignments or ())
    module = loader.load(existing(path))
    values = parsed(texts, parameters_of(module, World))
    for warning in nan_warnings(values):
        say(warning, "warning", "yellow")
    return module, values
