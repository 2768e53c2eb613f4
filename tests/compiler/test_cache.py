"""The cache may save time, and may change nothing else."""

import pytest

from tickfence import ModelError, TickError
from tickfence.compiler import assemble

FILES = {
    "model.py": """
        import helpers
        import tables
        from tickfence import *

        class Ant(Archetype):
            pos: Vec2
            n: int = 10

        class Egg(Archetype):
            n: int = 20

        @system
        def act(me: Ant, ctx: Context):
            me.n = helpers.score(tables, tables.LISTED[0]) // me.n
            ctx.spawn(Egg)
    """,
    "helpers.py": """
        BONUS = 100
        def score(source, listed, extra=1000):
            return 10 * (BONUS + extra + source.TABLE[1] + listed + 3)
    """,
    "tables.py": """
        import numpy as np
        TABLE, LISTED = np.full(5000, 40), [7]
    """,
}


@pytest.fixture
def run(new_world, write_file):
    """Writes the model with one edit, and returns the values of an ant and its egg after a tick."""

    def run(old="", new="", eggs=0):
        paths = {name: write_file(name, text.replace(old, new)) for name, text in FILES.items()}
        world = new_world()
        world.submit(paths["model.py"])
        world.spawn("Ant")
        world.spawn("Egg", eggs, n=0)
        world.step()
        return world.read("Ant")["n"][0], world.read("Egg")["n"][0]

    return run


@pytest.fixture
def builds(monkeypatch):
    built, build = [], assemble.build
    monkeypatch.setattr(assemble, "build", lambda *args: built.append(args) or build(*args))
    return built


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("+ 3)", "+ 4)", (1151, 20)),
        ("BONUS = 100", "BONUS = 200", (1250, 20)),
        ("extra=1000", "extra=2000", (2150, 20)),
        ("5000, 40", "5000, 50", (1160, 20)),
        ("[7]", "[9]", (1152, 20)),
        ("n: int = 20", "n: int = 21", (1150, 21)),
    ],
)
def test_an_edit_to_anything_that_a_system_uses_is_seen(run, old, new, expected):
    assert run() == (1150, 20)
    assert run(old, new) == expected


def test_a_newborn_of_an_entitys_own_type_gets_the_defaults_of_this_world(run, monkeypatch):
    hatch = "ctx.spawn(Egg)\n        @system\n        def hatch(me: Egg, ctx: Context): me.n = ctx.spawn(type(me)).n"
    monkeypatch.setitem(FILES, "model.py", FILES["model.py"].replace("ctx.spawn(Egg)", hatch))
    assert [run(eggs=1)[1], run("= 20", "= 21", eggs=1)[1]] == [20, 21]


def test_a_torn_entry_is_built_again(run, builds, tmp_path, monkeypatch):
    monkeypatch.setenv("TICKFENCE_CACHE", str(tmp_path / "cache"))
    assert [run(), run(), len(builds)] == [(1150, 20), (1150, 20), 1]
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [run(), run(), len(builds)] == [(1150, 20), (1150, 20), 2]


def test_a_folder_that_cannot_be_written_means_no_cache(run, builds, write_file, monkeypatch):
    monkeypatch.setenv("TICKFENCE_CACHE", str(write_file("a file", "") / "cache"))
    assert [run(), run(), len(builds)] == [(1150, 20), (1150, 20), 2]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("n: int = 10", "n: int = 0", TickError),
        ("class Ant(Archetype", "class Ant(Archetype, static=True", ModelError),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_hit_gives_the_same_errors(run, builds, monkeypatch, old, new, kind):
    moving = "me.pos += ctx.neighbors(Ant, 1).count()"
    monkeypatch.setitem(FILES, "model.py", FILES["model.py"].replace("ctx.spawn(Egg)", moving))
    outcomes = []
    for _ in range(2):
        with pytest.raises(kind) as caught:
            run(old, new)
        outcomes.append((str(caught.value), len(builds)))
    assert outcomes[0] == outcomes[1]
