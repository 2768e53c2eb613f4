"""Run a generated model in each of the engine's modes, and hold every run to the oracle and to the other runs.

The oracle follows a model for as many ticks as its budget allows. Later ticks are compared only between the modes.
"""

import contextlib
import logging
import os
import warnings
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

from tests.support.plans import PLANS, forced_plan
from tickfence import Grid, TickError, World
from tickfence.merges import merge
from tickfence.runtime.archetypes import registry
from .activity import at_places
from .declarations import KINDS
from .oracle.world import Oracle, OverBudget, TickFailed

_ORACLE_BUDGET = 1_500_000
_MOST_NEWBORN = 1000  # a run stops early once it has this many entities more than twice its first


@dataclass(frozen=True)
class Mode:
    lanes: int = 0
    workers: int | None = 0
    debug: bool = False
    plan: str | None = None
    restores: bool = True


def modes_for(model):
    """Lanes off and each width, under each plan; and debug mode, unless the model is large.

    A plan compiles nothing, but workers and worlds take time to start. So only one run of each width has workers, if
    any, and restores a checkpoint. Its plan and its number of workers go round from one model to the next.
    """
    modes = []
    for at, lanes in enumerate((0, 4, 8, 16)):
        workers, fullest = (0, None, 2, 0)[(model.seed + at) % 4], PLANS[(model.seed // 4 + at) % 4]
        modes += [Mode(lanes, workers if p == fullest else 0, plan=p, restores=p == fullest) for p in PLANS]
    return modes + [Mode(debug=True)] * (not model.space.is_large)


class Difference(Exception):
    pass


@dataclass
class Expected:
    """What the oracle found, by the name of each moment that it reached: its columns, or None if that tick fails."""

    moments: dict = field(default_factory=dict)

    @classmethod
    def of(cls, model):
        oracle, expected = Oracle(model, _ORACLE_BUDGET), cls()

        def note(moment, state):
            columns = oracle.columns(state).items()
            expected.moments[moment] = {name: {f: np.ravel(v) for f, v in each.items()} for name, each in columns}
            return state

        def step(moment, state, trap=False):
            try:
                return note(moment, oracle.step(state, trap))
            except TickFailed:
                expected.moments[moment] = None

        with contextlib.suppress(OverBudget):
            state = note(_after(0), oracle.start())
            for tick, edits in enumerate(model.edits):
                if tick == _kept_tick(model):
                    step(_TRAPPED, state, trap=True)
                if not (state := step(_after(tick + 1), oracle.edit(state, edits))):
                    break
        return expected

    def require(self, world, moment, failure, how):
        if moment not in self.moments:
            return
        if bool(failure) != (self.moments[moment] is None):
            raise Difference(f"{moment}{how}, only {failure or 'the oracle'} failed")
        for name, columns in (self.moments[moment] or {}).items():
            found = _totals(world) if name == "Sums" else world.events(name) if name == "Note" else world.read(name)
            for key, right in columns.items():
                got, what = np.ravel(found[key]), f"{name}.{key}"
                if len(got) != len(right):
                    raise Difference(f"{moment}{how}, {what} has {len(got)} numbers, and the oracle's {len(right)}")
                for at in np.flatnonzero((got != right) & ((got == got) | (right == right)))[:1]:
                    raise Difference(f"{moment}{how}, number {at} of {what} is {got[at]}, and the oracle's {right[at]}")


_TRAPPED = "with the trap set"


def _after(ticks):
    return f"after {ticks} ticks"


def _kept_tick(model):
    """The tick before which a run takes its snapshot and its checkpoint, and sets the trap."""
    return model.activity.ticks - (2 + model.seed % 5 if model.space.is_large else 2 + model.seed % 3)


def _totals(world):
    return {name.removeprefix("Sums."): values[-1] for name, values in world.history().items() if len(values)}


def _edit(world, edits):
    if edits.settings:
        world.set(**edits.settings)
    if edits.dt:
        world.dt = edits.dt
    for name, places, values in edits.writes:
        if name == "Patch":
            shape = world.read(name, fields=["k"])["k"].shape
            cells = np.unravel_index(at_places(range(np.prod(shape)), places), shape)
            world.write(name, np.transpose(cells), **values)
        elif ids := at_places(world.read(name, fields=[])["id"], places):
            world.write(name, ids, **values)
    for name, places in edits.destroys:
        if ids := at_places(world.read(name, fields=[])["id"], places):
            world.destroy(ids)
    for name, columns in edits.spawns:
        world.spawn(name, **columns)


class _Run:
    """A model's ticks with a failure among them, then the last few again after a rewind, and from a checkpoint."""

    def __init__(self, model, path, mode, expected):
        self._model, self._path, self._expected, self._restores = model, path, expected, mode.restores
        self._options = {"workers": mode.workers, "debug": mode.debug}
        self._most = 2 * sum(len(columns["due"]) for columns in model.entities.values()) + _MOST_NEWBORN
        self.seen = {}  # for each moment, the digest and the bits of the totals; or None if its tick failed

    def _step(self, world, moment, how="", may_fail=False):
        """Run one tick, and say whether it stands."""
        before, failure = world.digest() if may_fail else None, False
        try:
            world.step()
        except TickError as error:
            failure = f"the engine ({error})"
            if before and world.digest() != before:
                raise Difference(f"{moment}{how}, the failed tick changed the digest") from None
        self._expected.require(world, moment, failure, how)
        found = None if failure else (world.digest(), *(np.ravel(each).tobytes() for each in _totals(world).values()))
        if self.seen.setdefault(moment, found) != found:
            raise Difference(f"{moment}{how}, the digest or a total is not as in the first run")
        if not self._model.space.is_large:
            world.validate()
        return not failure

    def _run_to(self, world, last, how=""):
        """Say whether the world got there."""
        while world.tick < last and sum(world.count(name) for name in KINDS if name != "Patch") < self._most:
            _edit(world, self._model.edits[world.tick])
            moment = _after(world.tick + 1)
            if not self._step(world, moment, how, may_fail=self._expected.moments.get(moment, True) is None):
                break
        world.validate()
        return world.tick == last

    def run(self):
        model, space, checkpoint = self._model, self._model.space, self._path.with_suffix(".ckpt")
        grid, last = Grid((0,) * space.dims, (space.side,) * space.dims, wrap=space.wrap), model.activity.ticks
        with World(grid, seed=model.seed, **self._options) as world:
            world.submit(self._path)
            world.fill("Patch", **{name: np.reshape(v, space.raster_shape) for name, v in model.cells.items()})
            for name, columns in model.entities.items():
                world.spawn(name, **columns)
            self._expected.require(world, _after(0), False, "")
            if not self._run_to(world, _kept_tick(model)):
                return self.seen
            snapshot = world.snapshot()
            if self._restores:
                checkpoint.unlink(missing_ok=True)
                world.save(checkpoint)
            world.set(trap=True)
            world.rewind(snapshot) if self._step(world, _TRAPPED, may_fail=True) else world.set(trap=False)
            self._run_to(world, last)
            world.rewind(snapshot)
            self._run_to(world, last, " and a rewind")
        if self._restores:
            with World.restore(checkpoint, **self._options) as world:
                world.submit(self._path)
                self._run_to(world, last, " and a restore")
        return self.seen


def differences(model, folder, modes=None):
    """A sentence for each mode that differs from the oracle or from the first mode. The model stays in the folder."""
    path = folder / f"model_{model.seed}.py"
    path.write_text(model.source)
    expected, found, runs = Expected.of(model), [], {}
    for mode in modes or modes_for(model):
        with (
            mock.patch.dict(os.environ, TICKFENCE_LANES=str(mode.lanes)),
            forced_plan(mode.plan),
            mock.patch.object(registry, "is_coarse", lambda grid: model.space.is_coarse),
            mock.patch.object(merge, "PARALLEL_FROM", 1),  # so that workers share even the smallest merge
            mock.patch.object(logging.getLogger("tickfence"), "disabled", True),  # advice on tuning
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", ".*is NaN")
            try:
                runs[mode] = _Run(model, path, mode, expected).run()
            except Difference as difference:
                found.append(f"{path} in {mode}: {difference}")
    first = next(iter(runs), None)
    for mode, seen in runs.items():
        if moments := [moment for moment in runs[first] | seen if seen.get(moment, 0) != runs[first].get(moment, 0)]:
            found.append(f"{path} in {mode}: {moments[0]}, the digest or a total is not as in {first}")
    return found
