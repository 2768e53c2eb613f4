"""A file from the first release, which every later one must read. Never save it again, and never loosen this."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.checkpoint.files import take_apart
from tickfence import World

FILE = Path(__file__).with_name("version_1") / "yard.ckpt"

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*another way")


@pytest.fixture
def world():
    with World.restore(FILE, workers=0) as world:
        yield world


def read(world, archetype):
    return {name: values.tolist() for name, values in world.read(archetype).items()}


def test_the_file_is_the_original_and_follows_the_documented_format():
    assert hashlib.sha256(FILE.read_bytes()).hexdigest()[:16] == "0a4b903a2cb25b7c"
    manifest, arrays = take_apart(FILE)
    assert (manifest["tick"], sorted(arrays["entities/Crate/pos.x"])) == (3, [0.5, 2.5, 3.25])
    assert manifest["modules"][0]["sha256"] == hashlib.sha256(FILE.with_suffix(".py").read_bytes()).hexdigest()


def test_it_holds_its_entities_contacts_and_history(world):
    world.validate()
    assert read(world, "Crate") == {
        "id": [1, 2, 3],
        "pos": [[2.5, 1], [3.25, 1], [0.5, 40]],
        "half": [[0.5, 0.5]] * 3,
        "moving": [True, False, True],
        "touches": [0, 0, 0],
    }
    assert read(world, "Note") == {
        "id": [5, 6],
        "wide": [0.1, -1e300],
        "big": [2**62, -1],
        "single": [0.25] * 2,
        "small": [-5] * 2,
        "byte": [255] * 2,
        "triple": [[1, 2, 3]] * 2,
    }
    assert read(world, "Pebble") == {"id": list(range(7, 167)), "pos": [[n % 16, n // 16] for n in range(160)]}
    assert world.within("Pebble", (63.5, 0), 1).tolist() == [7]
    assert world.contacts("Crate", "Crate").tolist() == [(1, 2, 0.5, True)]
    history = {name: values.tolist() for name, values in world.history().items()}
    assert history == {"tick": [1, 2, 3], "Count.ticks": [0, 3, 6], "Count.distance": [0.5] * 3}


def test_it_goes_on_with_its_parameters_ids_and_generator(world, capsys):
    world.submit(FILE.with_suffix(".py"))
    assert world.step().totals == {"Count.ticks": 9, "Count.distance": 0.5}
    assert capsys.readouterr().out == "saved\n"
    assert read(world, "Crate")["touches"] == [10, 10, 0] and read(world, "Note")["big"] == [2**62, -1]
    assert world.contacts("Crate", "Crate").tolist() == [(1, 2, 0.0, False)]
    assert world.spawn("Note").tolist() == [167] and read(world, "Note")["small"] == [-5] * 3
    twin = np.random.default_rng(7)
    twin.integers(10, size=3)
    assert world.rng.bit_generator.state == twin.bit_generator.state
