"""`ctx.set`."""

from typing import Any

from tickfence.effects.access import Access
from tickfence.kernel import Vec, inline
from tickfence.kernel.ops import select
from tickfence.model.rules import Given, Refusal
from tickfence.workers.commands.merges import Update
from .interface.operation import Call, Entity, Extreme, FieldName, OrNone, operation
from .interface.updating import update_field


@inline
def _new(old: Vec, new: Vec) -> Vec:
    return new


@inline
def _better(is_better: Vec, old: Vec, new: Vec) -> Vec:
    """A NaN is passed over. Adding 0 makes one value of both zeros, between which the order would decide."""
    return select(is_better | (old != old), new, old) + 0


@inline
def _least(old: Vec, new: Vec) -> Vec:
    return _better(new < old, old, new)


@inline
def _greatest(old: Vec, new: Vec) -> Vec:
    return _better(new > old, old, new)


_DID = "set {field} to {amount}"
_BY_KEEP: dict[Any, Update] = {
    None: Update("set", _new, "sets", _DID, assigns=True, has_winner=True),
    "min": Update("set", _least, "lowers", _DID, assigns=True),
    "max": Update("set", _greatest, "raises", _DID, assigns=True),
}


@operation
def set(
    access: Access, entity: Entity, field: FieldName, value: Given, keep: Extreme = None, index: OrNone = None
) -> Call:
    if keep and not keep.extreme:
        remedy = " For an element of an array, write index=." if keep.is_whole or keep.length else ""
        raise Refusal(f"`keep` of ctx.set is min, max or None, and not {keep.text}.{remedy}")
    _, run = update_field(access, _BY_KEEP[keep and keep.extreme], entity, field, index)
    return Call(None, lambda c, entity, field, value, _, index: run(c, entity, field, value, index))
