"""No index reaches memory outside its array: the tick fails, or the system is refused."""

import textwrap

import numba
import numpy as np
import pytest

from tickfence import Archetype, ModelError, TickError, World, system

HEAD = """\
import numba
import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from tickfence import *

TABLE, MATRIX, FIRST = np.arange(6.0), np.arange(6.0).reshape(2, 3), np.arange(2)
RECORDS = np.zeros(2, [("a", "f8"), ("b", "f8", (2,))])

class Probe(Archetype):
    case: int
    i: int
    out: float

@system
def act(me: Probe):
    i = me.i
"""

# A body, the values of `i` that numpy accepts, and those that it does not.
CASES = [
    ("me.out = TABLE.flat[i]", [0, 5, -1, -6], [6, -7, 10**11]),
    ("me.out = MATRIX.T.flat[i]", [1, -2], [6, -7]),
    ("a = np.zeros(3); a.flat[i] = 4; me.out = a[2]", [2, -1], [3, -4]),
    ("me.out = np.take_along_axis(TABLE, FIRST + i, 0)[1]", [0, 4], [5, -8]),
    ("a = np.zeros(i); a += TABLE; me.out = a[5]", [6], [7, 5]),
    ("me.out = TABLE[np.ones(i, np.bool_)][-1]", [6], [5, 7]),
    ("me.out = len(TABLE[i:])", [6, 10**11], []),
]


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    """One system has all the cases, as each would take a second to compile."""
    path = tmp_path_factory.mktemp("bounds") / "probes.py"
    path.write_text(HEAD + "".join(f"    if me.case == {n}:\n        {case[0]}\n" for n, case in enumerate(CASES)))
    with World(workers=0) as world, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NUMBA_BOUNDSCHECK", "0")
        world.submit(path)
        world.spawn("Probe")
        yield world


def in_python(body, i):
    names = {}
    exec(HEAD.partition("class Probe")[0] + "class me: pass", names)
    exec(body, names | {"i": i})
    return names["me"].out


@pytest.mark.parametrize(("number", "i"), [(n, i) for n, case in enumerate(CASES) for i in case[1]])
def test_an_index_in_range_gives_what_numpy_gives(probes, number, i):
    probes.write("Probe", 1, case=number, i=i, out=-1)
    probes.step()
    assert probes.read("Probe")["out"].tolist() == [in_python(CASES[number][0], i)]


@pytest.mark.parametrize(("number", "i"), [(n, i) for n, case in enumerate(CASES) for i in case[2]])
def test_an_index_out_of_range_fails_the_tick_as_in_numpy(probes, number, i):
    with pytest.raises((IndexError, ValueError)) as expected:
        in_python(CASES[number][0], i)
    probes.write("Probe", 1, case=number, i=i)
    with pytest.raises(TickError, match=expected.typename) as error:
        probes.step()
    assert CASES[number][0] in str(error.value)


REFUSED = {
    "me.out = np.lib.stride_tricks.as_strided(TABLE, (2,), (i,))[1]": "Use slices",
    "me.out = np.frombuffer(TABLE, np.float64, -1, i)[0]": "nothing checks its offset",
    "me.out = numba.carray(TABLE.ctypes, i)[0]": "has no carray",
    "me.out = tuple_setitem((1, 2), i, 3)[0]": "has no tuple_setitem",
    "TABLE.flat[i] = 1": "is a constant here",
    "np.ascontiguousarray(TABLE)[i] = 1": "is a constant here",
    "for x in np.nditer(TABLE): x[()] = 1.0": "is a constant here",
    "RECORDS[i].a = 1.0": "is a constant here",
    "for record in RECORDS: record.b[i] = 1.0": "is a constant here",
}


@pytest.mark.parametrize("body", REFUSED)
def test_raw_memory_and_writes_to_constants_are_refused(new_world, write_file, body):
    with pytest.raises(ModelError, match=REFUSED[body]) as error:
        new_world().submit(write_file("probes.py", HEAD + textwrap.indent(body, "    ")))
    assert body in str(error.value)


@pytest.mark.parametrize("debug", [False, True])
def test_an_empty_array_starts_at_zero_and_a_copy_of_a_constant_may_change(new_world, write_file, debug):
    body = """\
    for _ in range(3):
        a, b = np.empty(i), np.empty_like(TABLE)
        me.out += a.sum() + b.sum()
        a[:] = b[:] = 1000
        me.case += int(a.sum() + b.sum())  # or the stores would be dropped
    records, chosen = RECORDS.copy(), TABLE[FIRST]
    records[1].a = chosen[0] = 2.0
    me.out += records[1].a + chosen[0] + np.array([k for k in range(i)])[0] * len((*MATRIX.shape,))
    """
    world = new_world(debug=debug)
    world.submit(write_file("probes.py", HEAD + body))
    world.spawn("Probe", i=[20, 20, 20])
    world.step()
    assert world.read("Probe")["out"].tolist() == [4, 4, 4]


def test_the_programs_own_numba_functions_are_compiled_as_numba_would(probes):
    assert numba.njit(lambda a: a[2] + a.flat[3])(np.arange(6.0)[:2]) == 5


CUBE = np.arange(60).reshape(3, 4, 5)


@pytest.mark.parametrize("table", [CUBE, np.asfortranarray(CUBE), CUBE[:, ::2]], ids=["C", "F", "strided"])
def test_fewer_indices_than_axes_give_numpys_rows(new_world, table):
    class Reader(Archetype):
        chained: int
        row: int
        own: int
        looped: int

    @system
    def read(me: Reader) -> None:
        me.chained, me.row = table[me.id][1][-2], table[me.id, 1].sum() + table[1:][0][0, me.id]
        me.own = (table * 2)[me.id][1, 3]
        me.looped = sum(plane[1][me.id] for plane in table)

    world = new_world()
    ids = world.spawn(Reader, 2)
    world.submit(read)
    world.step()
    found = world.read(Reader)
    assert found["chained"].tolist() == table[ids, 1, -2].tolist()
    assert found["row"].tolist() == (table[ids, 1].sum(axis=1) + table[1, 0, ids]).tolist()
    assert found["own"].tolist() == (2 * table[ids, 1, 3]).tolist()
    assert found["looped"].tolist() == table[:, 1, ids].sum(axis=0).tolist()
