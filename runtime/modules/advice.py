"""What can be said of systems only once the world has entities: their slow lines, and those that run on nobody."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tickfence.effects.compiled import CompiledSystem, names_written
from tickfence.effects.hints import Hint
from tickfence.effects.resources import Births
from tickfence.model.signature import System
from tickfence.model.source.places import Place, warn
from ..archetypes.registry import Registry

_TOO_FEW_TO_MATTER = 128
_WIDELY = 3  # the largest disc, over the median


def _count(registry: Registry, name: str) -> int:
    return next((rows.table.population for rows in registry.all_rows() if rows.schema.name == name), 0)


def _holds(hint: Hint, registry: Registry) -> bool:
    if not hint.field:
        return hint.at_least <= _count(registry, hint.archetype) <= (hint.at_most or math.inf)
    store = registry[hint.archetype].store
    sizes = store.gather(hint.field, store.live_rows())
    return len(sizes) >= _TOO_FEW_TO_MATTER and bool(sizes.max() > _WIDELY * np.median(sizes))


def slow_lines(systems: Sequence[CompiledSystem], registry: Registry) -> list[str]:
    parts = [(built, part) for built in systems for part in built.parts]
    found = (
        f"In system '{built.system.name}', {hint}."
        for built, part in parts
        for hint in part.hints
        if _count(registry, part.archetype) >= _TOO_FEW_TO_MATTER and _holds(hint, registry)
    )
    return [*dict.fromkeys(found)]


def _descendants(archetype: Any) -> Iterator[str]:
    for child in archetype.__subclasses__():
        yield from (child.__name__, *_descendants(child))


class Unreached:
    """Watches the archetypes that systems run over until each has had an entity, or only its subclasses have."""

    def __init__(self, systems: Sequence[CompiledSystem], registry: Registry) -> None:
        self._registry, born = registry, names_written(systems, Births)
        named = ((built.system, kind) for built in systems for kind in built.system.archetypes)
        self.waiting: list[tuple[System, Any]] = [each for each in named if each[1].__name__ not in born]

    def warn(self) -> None:
        waiting, self.waiting = self.waiting, []
        for system, archetype in waiting:
            own, name = [kind.__name__ for kind in system.archetypes], archetype.__name__
            if self._registry.rows(name).table.population:
                continue
            heirs = [heir for heir in dict.fromkeys(_descendants(archetype)) if heir not in own]
            if not (missed := [heir for heir in heirs if _count(self._registry, heir)]):
                self.waiting.append((system, archetype))
                continue
            cause = f"System '{system.name}' runs over {name}, of which the world has none, and not over its subclasses"
            wanted = " | ".join(each for kind in own for each in (missed if kind == name else [kind]))
            warn(f"{cause}. To run it over {' and '.join(missed)}, write `me: {wanted}`.", Place.of(system.function))
