"""`Event`: a typed record that an entity sends to another, or to Python."""

import sys
from typing import Any, ClassVar

from tickfence.errors import ConfigError
from tickfence.shm_layout.storage.events import SENDER, TO, EventSchema
from tickfence.shm_layout.storage.schema import Field
from .declare import _Declaration, _Declared
from .field_types import FIELD_TYPES
from .source.places import Place

SETS_ADDRESS = "An event's '{name}' is read-only. Its sender is `me`, and `ctx.emit({owner}, to=...)` says for whom."
SETS_RECEIVED = "A {owner} that has arrived is read-only. To pass '{name}' on, assign it to a new one from ctx.emit."


class Event(metaclass=_Declared):
    """A kind of event. Subclass it, and annotate its fields. `ctx.emit` makes one, and it lasts for one tick."""

    _fields: ClassVar[tuple[Field, ...]] = ()
    _to_change = "Assign it in a system, as in `ctx.emit({cls}).{name} = ...`."
    _schema: ClassVar[EventSchema]
    _place: ClassVar[Place]

    def __init_subclass__(cls, **options: Any) -> None:
        declaration = _Declaration(cls, sys._getframe(1))
        for name in options:
            raise declaration.refuse(f"An event takes no options, and {cls.__name__} has '{name}'. Remove it.")
        for name in (SENDER.name, TO.name):
            if name in declaration.annotations:
                raise declaration.refuse(f"'{name}' cannot name a field: every event has it. Remove or rename it.")
        if "id" in declaration.annotations:
            raise declaration.refuse("An event has no id, and 'id' cannot name its field. Say whose, as in `prey_id`.")
        cls._fields, cls._place = declaration.fields(FIELD_TYPES), declaration.place
        cls._schema = EventSchema(cls.__name__, cls._fields)

    def __init__(self, *_: Any, **__: Any) -> None:
        raise ConfigError(f"A system makes an event with `ctx.emit({type(self).__name__})`, and assigns its fields.")

    @property
    def sender(self) -> int:
        """The id of the entity that emitted it, or 0 if that has none."""
        raise NotImplementedError

    @property
    def to(self) -> int:
        """The id that it was sent to, or 0 for nobody."""
        raise NotImplementedError
