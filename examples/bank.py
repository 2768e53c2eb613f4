"""Traders wander and pay one another, and save with a bank that lends all but a reserve of its deposits.

They take turns, so each borrower sees the loans before its own, and the reserve is never broken.
"""

from tickfence import Archetype, Context, Grid, Params, Totals, Vec2, World, system


class Settings(Params):
    traders: int = 5_000
    size: int = 50
    reserve: float = 0.5  # the share of deposits that may not be lent


class Trader(Archetype):
    pos: Vec2
    balance: int  # its savings, or below 0 its loan


class Bank(Archetype):
    deposits: int
    loans: int


class Books(Totals):
    deposits: int
    loans: int
    refused: int  # payments that the bank would not allow


def grid(p: Settings) -> Grid:
    return Grid(lo=(0, 0), hi=(p.size, p.size), wrap=True)


def setup(world: World, p: Settings) -> None:
    savings = world.rng.integers(1, 11, p.traders)
    world.spawn(Trader, pos=world.rng.integers(p.size, size=(p.traders, 2)), balance=savings)
    world.spawn(Bank, deposits=[savings.sum()])


def credit(bank: Bank, trader: Trader, amount: int) -> None:
    bank.deposits += max(trader.balance + amount, 0) - max(trader.balance, 0)
    bank.loans += min(trader.balance, 0) - min(trader.balance + amount, 0)
    trader.balance += amount


@system(order="random")
def trade(me: Trader, ctx: Context, p: Settings, books: Books) -> None:
    me.pos += Vec2(ctx.randint(-1, 2), ctx.randint(-1, 2))
    for other in ctx.neighbors(Trader, 0.5).sample(1):
        price = 2 if ctx.random() < 0.5 else 5
        for bank in ctx.all(Bank):
            credit(bank, me, -price)
            credit(bank, other, price)
            if bank.loans > (1 - p.reserve) * bank.deposits:
                credit(bank, other, -price)
                credit(bank, me, price)
                books.refused += 1


@system
def audit(me: Bank, books: Books) -> None:
    books.deposits += me.deposits
    books.loans += me.loans
