"""A five-point float32 stencil."""

from tickfence import Context, Raster, f32, system


class Plate(Raster):
    heat: f32


@system
def diffuse(me: Plate, ctx: Context) -> None:
    me.heat = 0.2 * (me.heat + sum(cell.heat for cell in ctx.adjacent(Plate, diagonal=False)))
