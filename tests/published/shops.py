"""Hotelling, "Stability in competition" (1929), at one price: each shop steps to where it has the most buyers."""

from tickfence import Archetype, Context, Params, World, system


class Settings(Params):
    shops: int = 2


class Buyer(Archetype):
    x: int


class Shop(Archetype):
    x: int


def setup(world: World, p: Settings):
    world.spawn(Buyer, x=range(101))
    world.spawn(Shop, x=world.rng.choice(101, p.shops, replace=False))


def share(me, ctx, x, buyer):
    gap, rivals = abs(buyer.x - x), ctx.all(Shop).where(lambda shop: shop != me)
    is_beaten = any(abs(buyer.x - shop.x) < gap for shop in rivals)
    return 0.0 if is_beaten else 1 / (1 + sum(abs(buyer.x - shop.x) == gap for shop in rivals))


@system(order="random")
def move(me: Shop, ctx: Context):
    me.x = max((me.x, me.x - 1, me.x + 1), key=lambda x: sum(share(me, ctx, x, buyer) for buyer in ctx.all(Buyer)))
