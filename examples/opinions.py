"""Voters, after Holme and Newman (2006): one who disagrees with a friend gives in, or finds another friend.

If rewiring is rare, one opinion wins. If it is common, the network falls apart into camps.
"""

from tickfence import Archetype, Context, Link, Params, Totals, World, i32, system


class Settings(Params):
    voters: int = 20_000
    friends: int = 4  # of each voter, on average
    opinions: int = 10
    rewiring: float = 0.9
    activity: float = 0.2  # the share of the voters who talk in a tick


class Voter(Archetype):
    opinion: i32


class Friend(Link[Voter, Voter], directed=False):
    pass


class Poll(Totals):
    disagreements: int


def setup(world: World, p: Settings) -> None:
    voters = world.spawn(Voter, opinion=world.rng.integers(p.opinions, size=p.voters))
    one, other = world.rng.choice(voters, (2, p.voters * p.friends // 2))
    world.spawn(Friend, source=one, target=other)


@system
def talk(me: Voter, ctx: Context, p: Settings) -> None:
    if ctx.random() >= p.activity:
        return
    for tie in ctx.links(Friend).sample(1):
        if tie.target.opinion == me.opinion:
            return
        if ctx.random() >= p.rewiring:
            me.opinion = tie.target.opinion
        elif me.id < tie.target.id:  # so that the two ends never both replace it
            for other in ctx.sample(Voter, 3 * p.opinions):
                if other.opinion == me.opinion and other != me:
                    ctx.destroy(tie)
                    ctx.link(Friend, me, other)
                    break


@system
def poll(me: Friend, totals: Poll) -> None:
    totals.disagreements += me.source.opinion != me.target.opinion
