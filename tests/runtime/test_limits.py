"""Each limit in `docs/install.md` is refused at once, and leaves the world usable."""

import pytest

from tickfence import Archetype, CapacityError, ConfigError, ModelError, World, system


def archetype(name, fields=1):
    return type(name, (Archetype,), {"__annotations__": {f"field_{n}": int for n in range(fields)}})


class Mote(Archetype):
    value: int


@system
def rise(me: Mote) -> None:
    me.value += 1


def test_entities_past_the_limit_or_the_memory_are_refused(new_world):
    world = new_world()
    with pytest.raises(CapacityError, match="2,147,483,584"):
        world.spawn(Mote, 2**31)
    with pytest.raises(CapacityError, match="memory"):
        world.spawn(archetype("Wide", 256), 2**31 - 64)
    assert world.spawn(Mote).tolist() == [1]


def test_a_world_at_the_limits_of_fields_and_archetypes_is_saved_and_one_more_is_refused(new_world, tmp_path):
    with pytest.raises(ModelError, match="limit is 256"):
        archetype("Wide", 257)
    world = new_world()
    for number in range(256):
        world.spawn(archetype(f"Kind{number}", 1 if number else 256), field_0=number)
    with pytest.raises(CapacityError, match="256 archetypes"):
        world.spawn(Mote)
    world.save(tmp_path / "full.ckpt")
    with World.restore(tmp_path / "full.ckpt", workers=0) as restored:
        assert restored.digest() == world.digest()


def test_systems_past_the_limit_are_refused_before_any_is_compiled(new_world, write_file):
    head = "from tickfence import system\nfrom tests.runtime.test_limits import Mote\n"
    body = "".join(f"@system\ndef step_{n}(me: Mote) -> None:\n    me.no_such_field = 1\n" for n in range(1025))
    world = new_world()
    with pytest.raises(CapacityError, match=r"1,?024 systems"):
        world.submit(write_file("many.py", head + body))
    world.submit(rise)
    world.step()


def test_workers_past_the_limit_are_refused(new_world):
    with pytest.raises(ConfigError, match="1,024"):
        new_world(workers=1025)
