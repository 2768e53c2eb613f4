"""An M/M/c queue on a clock: customers come at random, and wait in one line for the first free clerk.

An entity's links are in id order, and a new link has the highest id. So the links of a shop are its line.
"""

import math

from tickfence import Archetype, Context, Link, Params, Totals, World, system


class Settings(Params):
    clerks: int = 3
    arrival_rate: float = 2.4  # customers in a minute
    service_time: float = 1.0  # the mean, in minutes
    minutes_a_tick: float = 1440.0


class Shop(Archetype):
    free_clerks: int
    next_arrival: float = 0.0


class Customer(Archetype):
    came_at: float
    leaves_at: float = math.inf


class Waits(Link[Shop, Customer]):
    pass


class Service(Totals):
    served: int
    waiting: float  # the minutes that they had waited, in all


def setup(world: World, p: Settings) -> None:
    world.dt = p.minutes_a_tick
    world.spawn(Shop, free_clerks=[p.clerks])


def serve(shop: Shop, customer: Customer, ctx: Context, p: Settings, service: Service) -> None:
    shop.free_clerks -= 1
    customer.leaves_at = ctx.time + ctx.exponential(p.service_time)
    service.served += 1
    service.waiting += ctx.time - customer.came_at


@system(when="next_arrival")
def arrive(me: Shop, ctx: Context, p: Settings, service: Service) -> None:
    me.next_arrival = ctx.time + ctx.exponential(1 / p.arrival_rate)
    customer = ctx.spawn(Customer)
    customer.came_at = ctx.time
    if me.free_clerks:
        serve(me, customer, ctx, p, service)
    else:
        ctx.link(Waits, me, customer)


@system(when="leaves_at")
def leave(me: Customer, ctx: Context, p: Settings, service: Service) -> None:
    ctx.destroy(me)
    for shop in ctx.all(Shop):
        shop.free_clerks += 1
        for first in ctx.links(Waits, shop):
            serve(shop, first.target, ctx, p, service)
            ctx.destroy(first)
            break
