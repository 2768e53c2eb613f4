"""The distributions of `ctx`: their shapes against SciPy, their bits in each way of running, and their domains."""

import enum
import math

import numpy as np
import pytest
from scipy import stats

from tests.values.conftest import survives_a_kill_and_a_checkpoint
from tickfence import Archetype, Context, TickError, system
from tickfence.runtime.world import engine_of

Law = enum.IntEnum("Law", "UNIFORM NORMAL LOGNORMAL EXPONENTIAL GAMMA POISSON BINOMIAL CHOICE LONG_CHOICE", start=0)
RAMP = np.arange(40.0)


class Sample(Archetype):
    law: int
    a: float
    b: float
    real: float
    whole: int
    after: float


@system
def draw(me: Sample, ctx: Context) -> None:
    if me.law == Law.UNIFORM:
        me.real = ctx.uniform(me.a, me.b)
    elif me.law == Law.NORMAL:
        me.real = ctx.normal(scale=me.b, loc=me.a)
    elif me.law == Law.LOGNORMAL:
        me.real = ctx.lognormal(me.a, me.b)
    elif me.law == Law.EXPONENTIAL:
        me.real = ctx.exponential(me.a)
    elif me.law == Law.GAMMA:
        me.real = ctx.gamma(me.a, me.b)
    elif me.law == Law.POISSON:
        me.whole = ctx.poisson(me.a)
    elif me.law == Law.BINOMIAL:
        me.whole = ctx.binomial(int(me.a), me.b)
    elif me.law == Law.CHOICE:
        me.whole = ctx.choice((0, me.a, 0.0, me.b, 0))
    else:
        me.whole = ctx.choice(RAMP)
    me.after = ctx.random()


def weighted(*weights):
    shares = np.array(weights) / max(weights)
    return stats.rv_discrete(values=(range(len(shares)), shares / shares.sum()))


ORACLES = {
    Law.UNIFORM: lambda low, high: stats.uniform(low, high - low),
    Law.NORMAL: stats.norm,
    Law.LOGNORMAL: lambda mean, sigma: stats.lognorm(sigma, scale=math.exp(mean)),
    Law.EXPONENTIAL: lambda scale, _: stats.expon(scale=scale),
    Law.GAMMA: lambda shape, scale: stats.gamma(shape, scale=scale),
    Law.POISSON: lambda lam, _: stats.poisson(lam) if lam < 1e15 else stats.norm(lam, math.sqrt(lam)),
    Law.BINOMIAL: lambda n, p: stats.binom(int(n), p),
    Law.CHOICE: lambda a, b: weighted(0, a, 0, b, 0),
    Law.LONG_CHOICE: lambda *_: weighted(*RAMP),
}
ARGUMENTS = {
    Law.UNIFORM: [(0, 1e-300), (-2, 5), (-1e307, 1e307)],
    Law.NORMAL: [(0, 1e-300), (3, 2), (-1e300, 1e299)],
    Law.LOGNORMAL: [(0, 1e-6), (1, 0.5), (-100, 50)],
    Law.EXPONENTIAL: [(1e-300, 0), (2, 0), (1e300, 0)],
    Law.GAMMA: [(0.02, 1), (0.5, 1e-200), (1, 1), (3, 2), (1e4, 1e200), (1e15, 1)],
    Law.POISSON: [(lam, 0) for lam in (1e-3, 1, 9.99, 10, 17.5, 200, 1e6, 1e12, 9e18)],
    Law.BINOMIAL: [(1, 0.5), (10, 0.3), (20, 0.5), (21, 0.52), (100, 0.97), (500, 0.3), (1e9, 0.3), (1e18, 3e-18)],
    Law.CHOICE: [(1e-300, 2e-300), (1, 3), (1e307, 1e304)],
    Law.LONG_CHOICE: [(0, 0)],
}
CASES = [(law, *arguments) for law, each in ARGUMENTS.items() for arguments in each]
CERTAIN = {
    (Law.UNIFORM, 4, 4): 4,
    (Law.UNIFORM, 1, 1 + 2**-52): 1,
    (Law.NORMAL, 7, 0): 7,
    (Law.LOGNORMAL, 0, 0): 1,
    (Law.EXPONENTIAL, 0, 0): 0,
    (Law.GAMMA, 0, 1): 0,
    (Law.GAMMA, 2, 0): 0,
    (Law.POISSON, 0, 0): 0,
    (Law.BINOMIAL, 0, 0.5): 0,
    (Law.BINOMIAL, 9, 0): 0,
    (Law.BINOMIAL, 2**62, 1): 2**62,
    (Law.CHOICE, 5e-324, 0): 1,
}


def spawn(world, cases, each):
    law, a, b = np.repeat(np.array(cases, float), each, axis=0).T
    return world.spawn(Sample, law=law.astype(int), a=a, b=b)


def fit_of_counts(counts, oracle):
    """The p-value of a chi-squared test, on bins that each expect at least ten."""
    edges = np.unique(np.floor(oracle.mean() + oracle.std() * np.linspace(-4, 4, 81)))
    below = oracle.cdf(edges) * len(counts)
    is_kept = (np.diff(below, prepend=0) >= 10) & (len(counts) - below >= 10)
    seen = np.bincount(np.searchsorted(edges[is_kept].astype(np.int64), counts), minlength=is_kept.sum() + 1)
    return stats.chisquare(seen, np.diff(below[is_kept], prepend=0, append=len(counts))).pvalue


def test_each_distribution_fits_scipys(new_world):
    world, each = new_world(seed=1), 20_000
    spawn(world, CASES, each)
    world.submit(draw)
    world.step()
    drawn, fits = {name: column.reshape(-1, each) for name, column in world.read(Sample).items()}, {}
    for case, real, whole, after in zip(CASES, drawn["real"], drawn["whole"], drawn["after"], strict=True):
        oracle, is_real = ORACLES[case[0]](*case[1:]), case[0] < Law.POISSON
        fits[case] = stats.kstest(real, oracle.cdf, method="asymp").pvalue if is_real else fit_of_counts(whole, oracle)
        assert abs(stats.spearmanr(real if is_real else whole, after).statistic) < 4.5 / math.sqrt(each), case
        assert case[0] != Law.CHOICE or set(whole) == {1, 3}
    assert not {case: fit for case, fit in fits.items() if not fit > 0.01 / len(CASES)}
    assert stats.kstest(list(fits.values()), "uniform").pvalue > 0.01


def test_every_way_draws_the_same_bits(each_way, tmp_path):
    digests, cases = set(), [*CERTAIN, *CASES]
    for world in each_way():
        spawn(world, cases, 8)
        world.submit(draw)
        world.step()
        drawn = world.read(Sample)
        assert (drawn["real"] + drawn["whole"])[: 8 * len(CERTAIN)].tolist() == np.repeat(
            [*CERTAIN.values()], 8
        ).tolist()
        survives_a_kill_and_a_checkpoint(world, [draw], tmp_path)
        digests.add(world.digest())
    assert len(digests) == 1


def test_draws_run_in_lanes_and_later_ones_do_not_depend_on_the_arguments(new_world):
    following = []
    for case in ((Law.POISSON, 3, 0), (Law.POISSON, 50, 0), (Law.GAMMA, 0.5, 1), (Law.BINOMIAL, 99, 0.5)):
        with new_world(seed=1) as world:
            spawn(world, [case], 256)
            world.submit(draw)
            world.step()
            assert engine_of(world).pool.worker_states[0].lane_runs == 256
            following.append(world.read(Sample)["after"].tolist())
    assert all(each == following[0] for each in following)


OUTSIDE = {
    "ctx.uniform.* finite range": [(Law.UNIFORM, 2, 1), (Law.UNIFORM, -1e308, 1e308), (Law.UNIFORM, math.nan, 1)],
    "ctx.normal.* finite `loc`": [(Law.NORMAL, math.nan, 1)],
    "ctx.normal.* `scale` of 0 or more": [(Law.NORMAL, 0, -1), (Law.NORMAL, 0, math.inf)],
    "ctx.lognormal.* `sigma` of 0 or more": [(Law.LOGNORMAL, 0, -1)],
    "ctx.exponential.* `scale` of 0 or more": [(Law.EXPONENTIAL, -1, 0)],
    "ctx.gamma.* `shape` of 0 or more": [(Law.GAMMA, -1, 1), (Law.GAMMA, math.nan, 1), (Law.GAMMA, math.inf, 1)],
    "ctx.poisson.* from 0 to 9e18": [(Law.POISSON, -1, 0), (Law.POISSON, 1e19, 0), (Law.POISSON, math.nan, 0)],
    "ctx.binomial.* `n` of 0 or more": [(Law.BINOMIAL, -1, 0.5)],
    "ctx.binomial.* from 0 to 1": [(Law.BINOMIAL, 99, 1.1), (Law.BINOMIAL, 99, math.nan)],
    "ctx.choice.* negative or NaN": [(Law.CHOICE, -1, 2), (Law.CHOICE, 1, math.nan)],
    "ctx.choice.* all zero": [(Law.CHOICE, 0, 0)],
    "ctx.choice.* infinite": [(Law.CHOICE, 1e308, 1e308)],
}


def test_an_argument_outside_the_domain_fails_the_tick_and_changes_nothing(each_way):
    for world in each_way("lanes", "no lanes", "debug"):
        culprit = spawn(world, CASES, 1)[20]
        world.submit(draw)
        for message, cases in OUTSIDE.items():
            for law, a, b in cases:
                world.write(Sample, culprit, law=law, a=a, b=b)
                before = world.digest()
                with pytest.raises(TickError, match=rf"test_draws.py:\d+: .*Sample {culprit} .*{message}"):
                    world.step()
                assert world.digest() == before
