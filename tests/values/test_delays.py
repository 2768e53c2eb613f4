"""Events with a delay, against a list that plain Python keeps."""

import numpy as np
import pytest

from tests.values.conftest import survives_a_kill_and_a_checkpoint
from tickfence import Archetype, Context, Event, ModelError, Params, TickError, World, system
from tickfence.shm_layout.storage import events

COUNT, MODULUS = 150, 1_000_003


class Letter(Event):
    text: int


class Post(Params):
    strikes: bool = False
    shift: int = 0


class Writer(Archetype):
    early: int
    late: int


def folded(texts):
    story = 0
    for text in texts:
        story = (31 * story + text) % MODULUS
    return story


@system
def open_early(me: Writer, ctx: Context) -> None:
    me.early = folded([letter.text for letter in ctx.events(Letter)])


@system
def write(me: Writer, ctx: Context, p: Post) -> None:
    for call in range(me.id % 3):
        letter = ctx.emit(Letter, to=(7 * me.id + ctx.tick) % 40, delay=(me.id + call * ctx.tick) % 4 + p.shift)
        letter.text = 10_000 * ctx.tick + 10 * me.id + call


@system
def add_a_line(me: Writer, ctx: Context) -> None:
    ctx.emit(Letter, to=me.id % 9, delay=2).text = 10_000 * ctx.tick + 10 * me.id + 5


@system
def open_late(me: Writer, ctx: Context, p: Post) -> None:
    me.late = folded([letter.text for letter in ctx.events(Letter)]) // (1 - p.strikes)


SYSTEMS = open_early, write, add_a_line, open_late


def sent_in(tick):
    """Each letter's tick of arrival, receiver and text, by system, sender and call."""
    ids = range(1, COUNT + 1)
    calls = [(own, call) for own in ids for call in range(own % 3)]
    first = [(tick + (own + call * tick) % 4, (7 * own + tick) % 40, 10 * own + call) for own, call in calls]
    both = [*first, *((tick + 2, own % 9, 10 * own + 5) for own in ids)]
    return [(due, to, 10_000 * tick + text) for due, to, text in both]


def require_tick(world, tick):
    waited = [(to, text) for earlier in range(tick) for due, to, text in sent_in(earlier) if due == tick]
    everything = waited + [(to, text) for due, to, text in sent_in(tick) if due == tick]
    found, writers = world.events(Letter), world.read(Writer)
    assert [*zip(found["to"], found["text"], strict=True)] == everything
    assert (found["sender"] == found["text"] % 10_000 // 10).all()
    for name, letters in (("early", waited), ("late", everything)):
        assert writers[name].tolist() == [folded(text for to, text in letters if to == own) for own in writers["id"]]
    world.validate()


def test_every_system_of_the_later_tick_finds_them_first_after_a_failure_a_rewind_and_a_checkpoint(each_way, tmp_path):
    digests = set()
    for world in each_way():
        world.spawn(Writer, COUNT)
        world.submit(*SYSTEMS)
        for tick in range(4):
            world.step()
            require_tick(world, tick)
        snapshot, before = world.snapshot(), world.digest()
        world.set(strikes=True)
        with pytest.raises(TickError):
            world.step()
        assert world.digest() == before
        world.set(strikes=False)
        world.step(2)
        require_tick(world, 5)
        world.rewind(snapshot)
        survives_a_kill_and_a_checkpoint(world, SYSTEMS, tmp_path)
        require_tick(world, 4)
        digests.add(world.digest())
    assert len(digests) == 1


def test_those_that_wait_are_in_the_digest_and_outlive_their_system_and_run_once(new_world, tmp_path):
    worlds = new_world(), new_world()
    for shift, world in zip((5, 6), worlds, strict=True):
        world.spawn(Writer, 1)
        world.submit(write)
        world.set(shift=shift)
        world.step()
    assert worlds[0].digest() != worlds[1].digest()
    worlds[0].remove("write")
    worlds[0].step(5)
    worlds[0].run_once(add_a_line)
    worlds[0].save(tmp_path / "waiting")
    with World.restore(tmp_path / "waiting", workers=0) as world:
        world.submit(open_early)
        assert [world.step() and world.events(Letter)["text"].tolist() for _ in range(4)] == [[10], [], [60_015], []]


def test_a_failed_setup_that_stepped_leaves_them_waiting(new_world, write_file):
    world = new_world()
    world.spawn(Writer, 5)
    world.submit(add_a_line)
    world.step()
    before = world.digest()
    text = "from tickfence import World\ndef setup(world: World):\n    world.step(3)\n    1 / 0"
    with pytest.raises(ModelError, match="ZeroDivisionError"):
        world.submit(write_file("hasty.py", text))
    assert world.digest() == before


def test_a_negative_delay_fails_the_tick_and_the_longest_never_comes(each_way):
    for world in each_way("lanes", "debug"):
        world.spawn(Writer, 4)
        world.submit(write)
        world.set(shift=-1)
        with pytest.raises(TickError, match=r"'write' failed on Writer 4.*`delay` of ctx.emit is -1"):
            world.step()
        world.set(shift=2**63 - 5)
        world.step(8)
        world.validate()
        assert not len(world.events(Letter)["to"])


@system(order="random")
def relay(me: Writer, ctx: Context, p: Post) -> None:
    me.late += ctx.events(Letter).count()
    ctx.emit(Letter, to=me, delay=p.shift)


@pytest.mark.parametrize("systems", [(relay,), (open_early, write)])
def test_a_delay_of_zero_that_its_readers_would_miss_fails_the_tick(each_way, systems):
    for world in each_way("lanes", "debug"):
        world.spawn(Writer, 4)
        world.submit(*systems)
        with pytest.raises(TickError, match="is 0, so this Letter is for this tick"):
            world.step()
        world.set(shift=1)
        world.step(3)
        assert world.read(Writer)["late"].tolist() == [2 * (relay in systems)] * 4


def test_the_limit_counts_those_that_wait(each_way, monkeypatch):
    monkeypatch.setattr(events, "MOST_EVENTS", 250)

    class Spam(Event):
        limited_to_250: int

    @system
    def flood(me: Writer, ctx: Context) -> None:
        ctx.emit(Spam, delay=3)

    for world in each_way("lanes", "3 workers", "debug"):
        world.spawn(Writer, 100)
        world.submit(flood)
        with pytest.raises(TickError, match="can have 250 Spam events, with those that wait"):
            world.step(3)
        assert world.tick == 2
        world.destroy(np.arange(51, 101))
        world.step()
