"""What a world's caller has given it, apart from what `setup` and hooks have made of that. `reset` goes back to it."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tickfence.model.loading.loader import Module
from tickfence.shm_layout.spatial.settings import Grid

_NONE: Mapping[str, Any] = MappingProxyType({})


class Start(NamedTuple):
    """The parameters that the caller gave are in `Values.given`."""

    seed: int
    dt: float
    grid: Grid
    sized_by: str | None = ""  # the module whose `grid` takes the place of that one; None for the first that has one
    tuning: Mapping[str, Any] = _NONE  # grid settings and the margin, of all archetypes
    own_tuning: Mapping[str, Mapping[str, Any]] = _NONE  # and then of single ones
    modules: list[Module] | None = None  # if a hook or a `setup` has submitted or removed any
    is_extended: bool = False  # one of those has declared an archetype, which the next run may declare otherwise

    def retuned(self, names: Iterable[str] | None, settings: Mapping[str, Any]) -> "Start":
        """With new settings for some archetypes, or with None for all."""
        if names is not None:
            own = {name: {**self.own_tuning.get(name, {}), **settings} for name in names}
            return self._replace(own_tuning={**self.own_tuning, **own})
        own = {name: {k: v for k, v in each.items() if k not in settings} for name, each in self.own_tuning.items()}
        left = {name: each for name, each in own.items() if each}
        return self._replace(tuning={**self.tuning, **settings}, own_tuning=left)
