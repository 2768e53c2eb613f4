"""Barter with no auctioneer: traders pair off at random and swap apples for bread, until all agree on one price.

Each has the Cobb-Douglas utility apples ** taste * bread ** (1 - taste). A pair trades at the price that clears its
own Edgeworth box, so both gain and no goods are lost.
"""

from enum import IntEnum

import numpy as np

from tickfence import Archetype, Array, Context, Event, Max, Min, Params, Totals, World, every, system


class Good(IntEnum):
    APPLES = 0
    BREAD = 1


class Settings(Params):
    count: int = 100_000
    tolerance: float = 0.01  # the market closes when the valuations are this close


class Trader(Archetype):
    taste: float
    goods: Array[float] = Array.zeros(2)

    def valuation(self) -> float:
        """The bread that one more apple is worth."""
        return self.taste * self.goods[Good.BREAD] / ((1 - self.taste) * self.goods[Good.APPLES])


class Sale(Event):
    apples: float
    price: float


class Market(Totals):
    lowest: Min[float]
    highest: Max[float]
    price: float
    gini: float


def setup(world: World, p: Settings) -> None:
    world.spawn(Trader, taste=world.rng.uniform(0.1, 0.9, p.count), goods=world.rng.lognormal(2, 0.8, (p.count, 2)))


@system
def meet(me: Trader, ctx: Context) -> None:
    for other in ctx.sample(Trader, 3):
        ctx.propose(other)


@system
def trade(me: Trader, ctx: Context, market: Market) -> None:
    for other in ctx.partner(Trader):
        offered = me.taste * me.goods[Good.BREAD] + other.taste * other.goods[Good.BREAD]
        price = offered / ((1 - me.taste) * me.goods[Good.APPLES] + (1 - other.taste) * other.goods[Good.APPLES])
        sold = (1 - me.taste) * me.goods[Good.APPLES] - me.taste * me.goods[Good.BREAD] / price
        me.goods[Good.APPLES] -= sold
        me.goods[Good.BREAD] += sold * price
        if sold > 0:
            sale = ctx.emit(Sale, to=other)
            sale.apples, sale.price = sold, price
    market.lowest = min(market.lowest, me.valuation())
    market.highest = max(market.highest, me.valuation())


@every(1)
def report(world: World, p: Settings, market: Market) -> None:
    if len((sales := world.events(Sale))["price"]):
        market.price = float(np.average(sales["price"], weights=sales["apples"]))
    wealth = np.sort(world.read(Trader)["goods"] @ (market.price, 1))
    market.gini = 1 + 1 / len(wealth) - 2 * wealth.cumsum().mean() / wealth.sum()
    if market.highest < market.lowest * (1 + p.tolerance):
        world.stop()
