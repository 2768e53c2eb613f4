"""Fields, parameters, totals and grids as the manifest holds them. Reading checks each as a user's would be."""

import dataclasses
import math
from typing import Any

import numpy as np

from tickfence.model.declare import MAX_FIELDS, check_spatial_fields
from tickfence.model.field_types import FIELD_TYPES, EnumType, ExtremeType, array_of
from tickfence.model.values import checked_value, field_with
from tickfence.shm_layout.spatial.settings import SETTINGS, Grid, changed, checked_setting
from tickfence.shm_layout.storage.interned import Code
from tickfence.shm_layout.storage.links import END_FIELDS, LinkSchema
from tickfence.shm_layout.storage.schema import Field, FieldType, Schema
from ..archetypes.versions import Lineage
from ..modules.parameters import Values
from ..modules.start import Start
from .archive import Archive, require


def whole(value: Any, what: str, least: int = 0, below: int = 2**63) -> int:
    require(type(value) is int and least <= value < below, f"{what} is {value!r}")
    return int(value)


def text(value: Any) -> str:
    require(isinstance(value, str), f"{value!r} is not a name")
    return str(value)


def plain(value: Any) -> Any:
    """A number, a vector or a text in the types that JSON has."""
    if isinstance(value, Code):
        return value.text
    return value if isinstance(value, str | None) else np.asarray(value).tolist()


def _type_entry(kind: FieldType) -> dict[str, Any]:
    if kind.extent:
        return {"type": "Array", "of": _type_entry(kind.item)}
    if isinstance(kind, EnumType):
        return {"type": kind.name, "members": dict(kind.members)}
    return {"type": kind.name} | ({"start": kind.identity} if isinstance(kind, ExtremeType) else {})


def _type_from(entry: dict[str, Any], types: dict[Any, FieldType]) -> FieldType:
    if "of" in entry:
        require(
            "of" not in entry["of"] and entry["of"]["type"] not in ("str", "Geometry"),
            "an array holds what no array can",
        )
        return array_of(_type_from(entry["of"], types), types)
    if "members" in entry:
        members = {name: whole(number, name, -(2**63)) for name, number in entry["members"].items()}
        return EnumType.of(text(entry["type"]), members)
    kind = {known.name: known for known in types.values()}[entry["type"]]
    return field_with("", kind, entry["start"], "a total's start").type if "start" in entry else kind


def _field_entry(field: Field) -> dict[str, Any]:
    return {"name": field.name, **_type_entry(field.type), "value": plain(field.default)}


def _field_from(entry: dict[str, Any], types: dict[Any, FieldType]) -> Field:
    name, kind = text(entry["name"]), _type_from(entry, types)
    kind, value = kind.shaped_by(entry["value"], name)
    return Field(name, kind, kind.as_default(checked_value(value, kind, name)))


def save_values(archive: Archive, key: str, values: Values) -> None:
    """Save named values in the manifest under `key`. Arrays go among the archive's arrays instead."""
    arrays = {name: values.values[name] for name, kind in values.types.items() if kind.extent}
    fields = (Field(name, kind, None if name in arrays else values.values[name]) for name, kind in values.types.items())
    archive.manifest[key] = list(map(_field_entry, fields))
    archive.arrays |= {f"{key}/{name}": array for name, array in arrays.items()}


def values_from(archive: Archive, key: str, types: dict[Any, FieldType]) -> Values:
    values = Values()
    for entry in archive.manifest[key]:
        array = {"value": archive.array(f"{key}/{entry['name']}")} if "of" in entry else {}
        field = _field_from(entry | array, types)
        values.types[field.name], values.values[field.name] = field.type, field.default
    return values


def schema_entry(schema: Schema) -> dict[str, Any]:
    options = {name: getattr(schema, name) for name in ("name", "static", "swept", "cell_size", "margin")}
    if isinstance(schema, LinkSchema):
        options |= {"ends": list(map(schema_entry, schema.ends)), "directed": schema.directed}
    return {**options, "fields": [_field_entry(field) for field in schema.fields]}


def fields_from(entry: dict[str, Any]) -> tuple[Field, ...]:
    return tuple(_field_from(field, FIELD_TYPES) for field in entry["fields"])


def schema_from(entry: dict[str, Any]) -> Schema:
    fields = fields_from(entry)
    sizes = [checked_setting(name, entry[name]) for name in ("cell_size", "margin")]
    schema = Schema(text(entry["name"]), fields, bool(entry["static"]), bool(entry["swept"]), *sizes)
    require(len(schema.by_name) - 1 == len(fields) <= MAX_FIELDS, f"{schema.name} has a field twice, or too many")
    check_spatial_fields(schema)
    if "ends" not in entry:
        return schema
    require(len(entry["ends"]) == 2, f"{schema.name} has wrong ends")
    require(fields[:2] == END_FIELDS and not schema.dims, f"{schema.name} has fields that no link has")
    return LinkSchema(
        schema.name, fields, ends=tuple(map(schema_from, entry["ends"])), directed=bool(entry["directed"])
    )


def lineage_entry(lineage: Lineage) -> dict[str, Any]:
    return {"owner": lineage.owner, "former": sorted(lineage.former), "left": sorted(lineage.left)}


def lineage_from(entry: dict[str, Any]) -> Lineage:
    former = frozenset((text(name), text(kind)) for name, kind in entry["former"])
    return Lineage(text(entry["owner"]), former, frozenset(map(text, entry["left"])))


def settings_entry(grid: Grid, margin: float | None) -> dict[str, Any]:
    return {**{name: plain(value) for name, value in dataclasses.asdict(grid).items()}, "margin": margin}


def settings_from(entry: dict[str, Any]) -> tuple[Grid, float | None]:
    """A grid and a margin from their entry. A setting that the file is too old to have takes its default."""
    grid = Grid(**{name: entry[name] for name in SETTINGS if name in entry})
    return grid, checked_setting("margin", entry["margin"])


def start_entry(start: Start) -> dict[str, Any]:
    def plainly(settings: Any) -> dict[str, Any]:
        return {name: plain(value) for name, value in settings.items()}

    own = {name: plainly(settings) for name, settings in start.own_tuning.items()}
    grid = {"settings": settings_entry(start.grid, None), "sized_by": start.sized_by, "is_extended": start.is_extended}
    return {"seed": start.seed, "dt": start.dt, **grid, "tuning": plainly(start.tuning), "own_tuning": own}


def start_from(entry: dict[str, Any]) -> Start:
    require(isinstance(entry["dt"], float) and 0 < entry["dt"] < math.inf, "the first dt is not a step length")
    grid, sized_by = settings_from(entry["settings"])[0], entry["sized_by"] and text(entry["sized_by"])
    for settings in (entry["tuning"], *entry["own_tuning"].values()):
        checked_setting("margin", settings.get("margin"))
        changed(grid, {name: value for name, value in settings.items() if name != "margin"})
    seed = whole(entry["seed"], "the first seed", 0, 2**64)
    return Start(
        seed, entry["dt"], grid, sized_by, entry["tuning"], entry["own_tuning"], None, bool(entry["is_extended"])
    )
