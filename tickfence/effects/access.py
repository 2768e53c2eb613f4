"""`Access`: all that one system reads, writes and binds when it runs over one archetype."""

from dataclasses import dataclass, field
from typing import TypeVar

from tickfence.domains.domain import Domain
from tickfence.model.rules import Refusal
from tickfence.model.source.places import Place
from tickfence.shm_layout.storage.interned import Code
from tickfence.shm_layout.storage.schema import Schema
from .bindings import Binding
from .resources import EntityField, Members, Resource, SpatialIndex

R = TypeVar("R", bound=Resource)
B = TypeVar("B", bound=Binding)


@dataclass
class Access:
    """What one system reads, writes and binds. Each resource and binding comes with the first line that needs it."""

    me: Schema
    wrap: tuple[bool, ...]  # a flag for each axis of the world
    is_coarse: bool  # the world's positions have remainders, and vectors are computed in float64
    place: Place  # the line that is being compiled, or run
    domain: Domain
    schemas: dict[str, Schema] = field(default_factory=dict)  # every archetype that it names, as it declares them
    reads: dict[Resource, Place] = field(default_factory=dict)
    writes: dict[Resource, Place] = field(default_factory=dict)
    bindings: dict[Binding, Place] = field(default_factory=dict)  # in the order of their indices
    texts: set[Code] = field(default_factory=set)  # those that it may bring into the world

    def __post_init__(self) -> None:
        self.me = self.declare(self.me)

    def blank(self) -> "Access":
        """An empty `Access` for the same system in the same world."""
        return Access(self.me, self.wrap, self.is_coarse, self.place, self.domain)

    def declare(self, schema: Schema) -> Schema:
        """Note that it names an archetype, and give that as the world stores it."""
        schema = schema.in_world(len(self.wrap), self.is_coarse)
        for end in schema.ends:
            self.declare(end)
        known = self.schemas.setdefault(schema.name, schema)
        if known is not schema and known.identity != schema.identity:
            raise Refusal(f"Two archetypes are named {schema.name}: {known} and {schema}. Rename one.")
        self.read(Members(schema.name))
        self.note_defaults(schema)
        return schema

    def note_defaults(self, schema: Schema) -> None:
        self.texts.update(field.default for field in schema.interned if field.type.is_text)

    def read(self, *resources: Resource) -> None:
        for resource in resources:
            self.reads.setdefault(resource, self.place)

    def write(self, *resources: Resource) -> None:
        for resource in resources:
            self.writes.setdefault(resource, self.place)

    def bind(self, binding: B) -> B:
        self.bindings.setdefault(binding, self.place)
        return binding

    def index_of(self, binding: Binding) -> int:
        """The number by which its kernel knows a binding, which this notes if it is new."""
        self.bind(binding)
        return list(self.bindings).index(binding)

    def include(self, other: "Access") -> None:
        """Note all that another has noted, as of the present line."""
        for schema in other.schemas.values():
            self.declare(schema)
        self.read(*other.reads)
        self.write(*other.writes)
        self.texts |= other.texts
        for binding in other.bindings:
            self.bind(binding)

    def read_of(self, kind: type[R]) -> dict[R, Place]:
        return {resource: place for resource, place in self.reads.items() if isinstance(resource, kind)}

    def written_of(self, kind: type[R]) -> dict[R, Place]:
        return {resource: place for resource, place in self.writes.items() if isinstance(resource, kind)}

    def bound(self, kind: type[B]) -> dict[B, int]:
        """Its bindings of one class, each with its index."""
        return {binding: index for index, binding in enumerate(self.bindings) if isinstance(binding, kind)}

    def assigns(self, name: str) -> Place | None:
        """The first line that assigns a field of `me`, if any does."""
        return self.writes.get(EntityField(self.me.name, name))

    @property
    def in_turns(self) -> bool:
        return self.domain.in_turns

    @property
    def served_by_layout(self) -> set[str]:
        """The archetypes whose layout affects its queries. `me` is one, as a cluster of askers shares one search."""
        shapes = {name for name, schema in self.schemas.items() if schema.has_geometry}
        searched = {index.name for index in self.read_of(SpatialIndex)} - shapes
        return {*searched, self.me.name} if searched else set()
