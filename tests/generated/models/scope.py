"""What the generator may write at one place in a system, and what it has promised about the model so far."""

from dataclasses import dataclass, field, replace

from .declarations import PLACED


@dataclass
class SystemFacts:
    """What a system's text says that it may do, whether or not a run gets there."""

    name: str
    every: int = 1
    repeat: int = 1
    order: str = ""
    when: str = ""
    kinds: tuple[str, ...] = ()  # of `me`
    claims: set[str] = field(default_factory=set)  # the archetypes that it claims
    pairings: set[frozenset[str]] = field(default_factory=set)  # the archetypes between which it proposes
    emits: bool = False
    reads_mail: bool = False
    has_moved: bool = False  # its text so far moves `me`
    has_looked: bool = False  # its text so far asks for the neighbours of `me` among ants
    adds_to: set[str] = field(default_factory=set)  # totals
    reads: set[str] = field(default_factory=set)
    tests: list[str] = field(default_factory=list)  # the fields of `me` that its guard reads

    @property
    def in_turns(self):
        return bool(self.order or self.when)


@dataclass(frozen=True)
class Scope:
    me: tuple[str, ...]  # the archetypes that `me` may be of
    entities: tuple[tuple[str, str], ...] = ()  # each variable that holds an entity, and its archetype
    numbers: tuple[str, ...] = ()  # expressions for whole numbers that enclosing loops provide
    # False inside a loop whose order the docs leave open. Statements there must commute: they only add to `t0`, `t1`
    # and `me.k`, which they do not read, and they draw nothing.
    is_ordered: bool = True
    can_break: bool = False
    can_continue: bool = False
    in_helper: bool = False
    depth: int = 0  # of blocks
    loops: int = 0

    @property
    def kind(self):
        """The archetype of `me`, or None in a system over several."""
        return self.me[0] if len(self.me) == 1 else None

    @property
    def is_placed(self):
        return self.kind in PLACED

    def block(self, **changes):
        return replace(self, depth=self.depth + 1, **changes)

    def loop(self, is_ordered, entities=(), numbers=()):
        """The scope of a loop's body. `is_ordered` says whether the docs fix the order of its iterations."""
        return self.block(
            entities=(*self.entities, *entities),
            numbers=(*self.numbers, *numbers),
            is_ordered=self.is_ordered and is_ordered,
            can_break=is_ordered,
            can_continue=True,
            loops=self.loops + 1,
        )

    def of_kind(self, *kinds):
        """The variables, `me` too, that hold an entity of one of these archetypes, each with its archetype."""
        own = [("me", self.kind or self.me[0])] if set(self.me) <= set(kinds) else []
        return own + [(name, kind) for name, kind in self.entities if kind in kinds]
