"""Axelrod's spread of culture: a site copies a trait of a neighbour, as often as the two are alike already."""

from tickfence import Array, Context, Raster, system, u8

FEATURES, TRAITS = 5, 30


class Site(Raster):
    traits: Array[u8] = Array.zeros(FEATURES)


@system(order="random")
def converse(me: Site, ctx: Context) -> None:
    for other in ctx.adjacent(Site, diagonal=False).sample(1):
        alike = sum(me.traits[at] == other.traits[at] for at in range(FEATURES))
        if 0 < alike < FEATURES and ctx.randint(0, FEATURES) < alike:
            at = ctx.randint(0, FEATURES)
            while me.traits[at] == other.traits[at]:
                at = ctx.randint(0, FEATURES)
            me.traits[at] = other.traits[at]
