"""A kind of state: something that a world holds from tick to tick, such as its entities.

The tick, transactions, checkpoints, reports and pictures each loop over a world's kinds, and name none. An attempt
at a tick calls `begin`, `merge` after each stage, `prepare`, and then either `commit` or `undo`. Only `commit` may
make a change that `undo` cannot take back. Every method runs in the coordinator, while no worker is writing.

Those calls are actions of the tick's script, so ticks stay in native code unless a kind has overridden one. A kind that
can do without Python in most ticks overrides `actions` instead.
"""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickfence.merges.merge import TryAgain
from tickfence.shm_layout.shared_world import SharedWorld
from tickfence.shm_layout.storage.schema import Schema
from tickfence.workers.script import Action
from ..archetypes.population import Population
from ..archetypes.registry import Registry
from ..plan.tick_plan import StageJobs, TickPlan
from .archive import Archive

if TYPE_CHECKING:
    from .viewport import Inspection, Layer, Panel, Viewport


class KindActions(NamedTuple):
    rearrange: Sequence[Action] = ()
    begin: Sequence[Action] = ()
    merge: Callable[[StageJobs], Sequence[Action]] = lambda stage: ()
    prepare: Sequence[Action] = ()
    commit: Sequence[Action] = ()


def _or_try_again(merge: Action) -> None:
    if not merge():
        raise TryAgain


class StateKind:
    """The base of every kind of state. Each default does nothing, so a kind overrides only what it needs."""

    kinds: Mapping[str, "StateKind"]  # all of its world's, once they are made
    name: str  # by which a binding finds it, with `Scope.state`. It also begins the names of its arrays in a checkpoint

    def __init__(self, shared: SharedWorld, registry: Registry) -> None:
        self.shared, self.registry = shared, registry

    def check_spawn(self, population: Population, records: NDArray[Any]) -> None:
        """Check the entities that Python is about to add. Raise a `ConfigError` to refuse them."""

    def spawned(self, population: Population, records: NDArray[Any]) -> None:
        """Note the entities that Python has added. The `$key` of each record is now its row."""

    def destroying(self, rows: dict[Population, NDArray[np.int64]]) -> contextlib.AbstractContextManager[None]:
        """A block in which Python destroys some entities. A kind may first add others to `rows`."""
        return contextlib.nullcontext()

    def attach(self, plan: TickPlan) -> None:
        """Add the kind's tasks for workers to a plan. It is called before a tick if the plan or the archetypes changed.

        The plan changes whenever other systems are due, which may be in every tick: be quick, and keep what you hold.
        """

    @property
    def is_unused(self) -> bool:
        """After `attach`: whether a tick of that plan has nothing to do for it, and so need not call it."""
        return False

    def before_ticks(self) -> None:
        """Python may have changed anything since the last attempt."""

    def actions(self, run_jobs: Callable[[range], None]) -> KindActions:
        """Its parts of the script. They are asked for after `attach`, and last as the plan and archetypes do."""

        def own(method: Callable[..., Any], *arguments: Any) -> list[Action]:
            is_own = getattr(type(self), method.__name__) is not getattr(StateKind, method.__name__)
            return [functools.partial(method, *arguments)] * is_own

        def merging(stage: StageJobs) -> list[Action]:
            return [functools.partial(_or_try_again, merge) for merge in own(self.merge, stage, run_jobs)]

        before = own(self.rearrange, run_jobs), own(self.begin)
        return KindActions(*before, merging, own(self.prepare, run_jobs), own(self.commit))

    def rearrange(self, run_jobs: Callable[[range], None]) -> None:
        """Before an attempt, change how the state is laid out, but none of its values. Only `abandon` takes it back."""

    def begin(self) -> None:
        """Make ready for an attempt at a tick."""

    def merge(self, stage: StageJobs, run_jobs: Callable[[range], None]) -> bool:
        """Apply what a stage's systems logged. If a log overflowed, grow it and return False: the tick runs again.

        `run_jobs` has the workers run what `attach` added.
        """
        return True

    def prepare(self, run_jobs: Callable[[range], None]) -> None:
        """After the last stage, do all that can still fail. `run_jobs` has the workers run what `attach` added.

        Entities prepare last, so until then every entity is in the row where it began the tick.
        """

    def commit(self) -> None:
        """Keep the tick's changes. This must not fail, and after a signal it may be called a second time."""

    def undo(self) -> None:
        """Go back to the last commit, from any point of an attempt, or from none."""

    def abandon(self) -> None:
        """After `undo`, if no further attempt follows: take back any part of `rearrange` that a result can tell."""

    def phase_ns(self) -> dict[str, int]:
        """The last tick's time in each of its phases. All but the report's `OUTSIDE_FENCE` count as the fence's."""
        return {}

    def counters(self) -> dict[str, int]:
        """Counts of what happened in the last tick. Runs and metrics add them up."""
        return {}

    def advice(self) -> list[str]:
        """Sentences that each name something that makes its ticks slow, and what to try."""
        return []

    def save(self, archive: Archive) -> None:
        """Add all that later ticks depend on. Arrays may be views of the state."""

    def restore(self, archive: Archive) -> None:
        """Replace the state with what `save` added, which an older file lacks. `require` what a file could break."""

    def start_afresh(self) -> None:
        """For `reset`, inside a `savepoint`: hold nothing, as in a new world. What was declared stays declared."""
        self.restore(Archive())

    def snapshot(self) -> Callable[[], None]:
        """A function that puts the state back as it is now, as often as it is called. Override it only for speed."""
        return self._archived()

    def _archived(self) -> Callable[[], None]:
        archive = Archive()
        self.save(archive)
        kept = copy.deepcopy(archive) if archive.manifest or archive.arrays else archive
        return lambda: self.restore(kept)

    @contextlib.contextmanager
    def savepoint(self) -> Iterator[Callable[[], None]]:
        """Give a `snapshot` for one block. Putting it back also forgets what the block declared."""
        yield self._archived()

    def digest(self, hasher: Any) -> None:
        """Feed a `hashlib` object the state's values, in an order that layout does not change."""

    def schemas(self) -> list[Schema]:
        """Those of what it holds that a model declares."""
        return []

    def view_of(self, declared: Schema) -> Schema:
        """A declaration of one of its `schemas`, as the world has it. Raise if the two do not go together."""
        return self.registry.view_of(declared)

    def reform(self, schema: Schema) -> None:
        """Take another version of one of its `schemas`, or raise and change nothing.

        A `snapshot` or a `savepoint` of an earlier version may bring that version back.
        """

    def codes(self) -> list[NDArray[Any]]:
        """The codes of all the texts and geometries that it holds. The world may forget any others."""
        return []

    def validate(self) -> None:
        """`require` each of its invariants."""

    def draw(self, viewport: "Viewport") -> list["Layer"]:
        """Its layers of a picture. This and the next two may run on another thread, and must not change the digest."""
        return []

    def panels(self, subject: int) -> list["Panel"]:
        """Places in the diagram for entities that have none on the map. A `draw` of that diagram follows."""
        return []

    def inspect(self, layer: str, key: tuple[int, ...], viewport: "Viewport") -> "Inspection | None":
        """One entity or cell of a layer, if the layer is this kind's and it has that one."""
        return None
