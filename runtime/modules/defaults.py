"""Which declaration gives an archetype its defaults, when Python or a data file names it by text."""

from collections.abc import Iterator
from typing import Any

from tickfence.model.declare import Archetype
from tickfence.model.events import Event
from tickfence.model.loading.loader import Module
from tickfence.model.signature import is_kind
from tickfence.shm_layout.storage.schema import Schema
from .constants import ConstantWatch


def classes_of(module: Module, constants: ConstantWatch) -> Iterator[Any]:
    """The archetypes and events that a module names."""
    named = list(module.classes)
    for system in module.systems:
        named += [*system.archetypes, *(constant.captured for constant in constants.of(system).all)]
    yield from (each for kind in named if is_kind(kind, Archetype) for each in kind._with_ends())
    yield from (kind for kind in named if is_kind(kind, Event))


def leading_declarations(modules: list[Module], constants: ConstantWatch) -> list[Schema]:
    """For each archetype, the declaration in the first module that has one.

    So a later module that declares it again without defaults takes none away. Functions that were submitted one by
    one, as from a notebook, may hold several versions of a class, and then the newest counts.
    """
    found: dict[str, Schema] = {}
    for module in modules:
        for kind in sorted(classes_of(module, constants), key=lambda kind: -kind._serial):
            found.setdefault(kind.__name__, kind._schema)
    return list(found.values())
