"""Conway's Game of Life on a torus."""

from tickfence import Context, Grid, Params, Raster, World, system


class Settings(Params):
    size: int = 1024
    density: float = 0.3


class Cell(Raster):
    alive: bool


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    world.fill(Cell, alive=world.rng.random((p.size, p.size)) < p.density)


@system
def live(me: Cell, ctx: Context) -> None:
    around = sum(cell.alive for cell in ctx.adjacent(Cell))
    me.alive = around == 3 or (me.alive and around == 2)
