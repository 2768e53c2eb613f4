"""Which systems run in which tick: a plan for each set of them that is due together.

A system that is not due is absent from the tick's plan, and so are its stage, the copies of its columns and its survey.
The plans of a timetable number their kernels alike, so changing plan compiles nothing and reloads no worker.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tickfence.effects.compiled import CompiledSystem, names_read
from tickfence.effects.resources import IdIndex, Neighbours, Roster
from tickfence.effects.schedule import in_passes, schedule
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.workers.program import Code
from ..archetypes.registry import Registry
from ..modules.parameters import Values, short_names
from .parameter_words import ParameterWords
from .tick_plan import TickPlan

KEPT_PLANS = 32  # each has command logs of its own; five periods make no more sets than this


class Timetable:
    """The compiled systems of a world. `whole` is the plan in which all are due, as they are in tick 0."""

    def __init__(
        self,
        shared: SharedWorld,
        registry: Registry,
        systems: Sequence[CompiledSystem],
        totals: Values,
        kinds: Mapping[str, Any],
    ) -> None:
        self._shared, self._registry, self._totals, self._kinds = shared, registry, totals.copy(), kinds
        self.systems, self._passes = systems, in_passes(systems)
        self.labels = short_names([built.system.full_name for built in systems])
        self.sampled = frozenset(names_read(systems, Roster, planned=True))  # by `ctx.sample`
        self._periods = sorted({built.system.every for built in systems} - {1})
        self.parameters = ParameterWords(registry.arena, registry.interned)
        self._kernels: dict[Code, int] = {}
        self._plans: dict[tuple[int, ...], TickPlan] = {}  # by the periods that are not due; the latest used is last
        self.whole = self._planned(())
        self.asides: dict[Any, Any] = {}  # what `run_once` has prepared, each with a `plan`

    def _planned(self, resting: tuple[int, ...]) -> TickPlan:
        stages = schedule([built for built in self._passes if built.system.every not in resting])
        shared = self._totals, self.parameters, self._kinds, self.labels, self._kernels
        return TickPlan(self._shared, self._registry, stages, *shared)

    def plan_for(self, tick: int) -> TickPlan:
        """The plan of the systems that are due in a tick. It is made when it is first needed."""
        if not (resting := tuple([period for period in self._periods if tick % period])):
            return self.whole
        plan = self._plans.pop(resting) if resting in self._plans else self._planned(resting)
        self._plans[resting] = plan
        if len(self._plans) > KEPT_PLANS:
            self._plans.pop(next(iter(self._plans))).release()
        return plan

    def ticks_alike(self, tick: int, most: int) -> int:
        """How many of some ticks from this one have its plan."""
        for period in self._periods:
            most = min(most, -tick % period or 1)
        return most

    def plan_aside(self, systems: Sequence[CompiledSystem], totals: Values) -> TickPlan:
        """A plan for other systems, which shares the parameters and the workers' program."""
        for name in names_read(systems, Roster, planned=True):
            self._registry.rows(name).keep_roster()
        labels = short_names([built.system.full_name for built in systems])
        shared = totals, self.parameters, self._kinds, labels, self._kernels
        plan = TickPlan(self._shared, self._registry, schedule(in_passes(systems)), *shared)
        plan.is_tick = False
        return plan

    def keep_aside(self, key: Any, prepared: Any, params: Values) -> None:
        if key in self.asides or len(self.asides) == KEPT_PLANS:
            self.asides.pop(key if key in self.asides else next(iter(self.asides))).plan.release()
        self.asides[key] = prepared
        self.parameters.publish(params)

    def activate(self, params: Values) -> None:
        """Keep the maps of ids that any system needs, due or not, and make `whole` the plan that workers follow."""
        indexed = names_read(self.systems, IdIndex, planned=True)
        for name in indexed:
            self._registry.rows(name).keep_index()
        for name in self.sampled:
            self._registry.rows(name).keep_roster()
        self.parameters.publish(params)
        self.whole.activate()
        looped_over = names_read(self.systems, Neighbours)
        for population in self._registry:
            schema = population.store.schema
            population.table.hold.is_wanted = population.name in looped_over and not (schema.boxes or schema.swept)
            population.upkeep.index_is_needed = population.name in indexed
            population.askers = [
                (self._registry.rows(part.archetype).table, 1 / built.system.every)
                for built in self._passes
                for part in built.parts
                if population.name in part.access.served_by_layout
            ]

    def release(self) -> None:
        for plan in (self.whole, *self._plans.values(), *(aside.plan for aside in self.asides.values())):
            plan.release()
        self.parameters.release()
