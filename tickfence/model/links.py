"""`Link`: an entity that joins two others."""

import sys
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, get_args, get_origin

from tickfence.shm_layout.storage.links import END_FIELDS, ENDS, LinkSchema
from tickfence.shm_layout.storage.schema import PLACE_FIELDS, Schema
from .declare import _RESERVED, Archetype, _Declaration
from .field_types import FIELD_TYPES
from .source.late_annotations import evaluate, written_annotations

S = TypeVar("S", bound=Archetype)
T = TypeVar("T", bound=Archetype)

SETS_END = "A link's '{name}' is read-only. To rewire, destroy the link and make another with ctx.link."
READS_NEW_END = (
    "A new link's '{name}' is read-only, and is not known until the fence. Use the entity that it was given."
)
_TAKEN = {
    **dict.fromkeys((*_RESERVED, *ENDS), "`spawn`, `write` or every link has it"),
    **dict.fromkeys(PLACE_FIELDS, "a link has no place of its own"),
}


def _end(declaration: _Declaration, given: Any) -> type[Archetype]:
    name = getattr(given, "__forward_arg__", given)
    try:
        end = evaluate(name, declaration.names, declaration.scope)
    except Exception:
        raise declaration.refuse(f"The end {name!r} is unknown. Define it above {declaration.cls.__name__}.") from None
    if not isinstance(end, type) or type(getattr(end, "_schema", None)) not in (Schema, LinkSchema):
        shown = getattr(end, "__name__", end)
        raise declaration.refuse(f"A link's ends are archetypes or links, and not rasters or else, as {shown} is.")
    return end


class Link(Generic[S, T], Archetype):
    """A kind of link, as in `class Knows(Link[Person, Person], directed=False)`. Annotate its fields, if it has any."""

    def __init_subclass__(cls, directed: Any = None, **options: Any) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        for name in options:
            raise declaration.refuse(f"A link's only option is `directed`, and {cls.__name__} has '{name}'. Remove it.")
        if not isinstance(directed, bool | None):
            raise declaration.refuse(f"directed={directed!r} must be True or False.")
        for base in vars(cls).get("__orig_bases__", ()):
            if get_origin(base) is Link:
                cls._ends = tuple(_end(declaration, given) for given in get_args(base))
        if not cls._ends:
            raise declaration.refuse(f"Say what it joins, as in `class {cls.__name__}(Link[Person, Household])`.")
        declaration.refuse_systems()
        for name in sorted(_TAKEN.keys() & {n for base in cls.__mro__ for n in written_annotations(base)}):
            raise declaration.refuse(f"'{name}' cannot name a link's field: {_TAKEN[name]}. Remove or rename it.")
        cls._fields, cls._place = declaration.fields(FIELD_TYPES), declaration.place
        cls._directed = cls._directed if directed is None else directed
        ends = tuple(end._schema for end in cls._ends)
        cls._schema = LinkSchema(cls.__name__, (*END_FIELDS, *cls._fields), ends=ends, directed=cls._directed)

    _directed: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def source(self) -> S: ...

        @property
        def target(self) -> T: ...
