"""Boltzmann's wealth model: each agent that has a coin gives one to a random agent. Two variants stress the merge."""

from tickfence import Archetype, Context, system


class Agent(Archetype):
    wealth: int = 1


class Saver(Archetype):
    wealth: float = 1.0


@system
def give(me: Agent, ctx: Context) -> None:
    if me.wealth > 0:
        for other in ctx.sample(Agent, 1):
            me.wealth -= 1
            ctx.add(other, "wealth", 1)


@system
def give_a_tenth(me: Saver, ctx: Context) -> None:
    for other in ctx.sample(Saver, 1):
        gift = 0.1 * me.wealth
        me.wealth -= gift
        ctx.add(other, "wealth", gift)


@system
def pay_tax(me: Agent, ctx: Context) -> None:
    for treasury in ctx.get(Agent, 1):
        me.wealth -= 1
        ctx.add(treasury, "wealth", 1)


@system
def pay_a_tithe(me: Saver, ctx: Context) -> None:
    for treasury in ctx.get(Saver, 1):
        tithe = 0.1 * me.wealth
        me.wealth -= tithe
        ctx.add(treasury, "wealth", tithe)
