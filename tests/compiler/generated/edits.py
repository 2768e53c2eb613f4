"""A seeded generator of models whose system reaches one number by a chain of routes, and of an edit to that number.

A route is the lines that hold a value, and the expression that gets it back. `#` becomes the link's own suffix, and
`$` the value: the number itself in the first link, and a call of the link before in each later one.
"""

import random

from tickfence import Grid, World

HEAD = "import builtins, collections, enum, math, sys\nimport numpy as np\nfrom tickfence import *\n"
# Each holds a value that Python computes when the module is loaded.
STORES = {
    "global": ("K# = $", "K#"),
    "tuple": ("K# = (1, (2, $))", "K#[1][1]"),
    "list": ("K# = [1, $]", "K#[1]"),
    "named tuple": ("K# = collections.namedtuple('P', 'a b')(1, $)", "K#.b"),
    "array": ("K# = np.zeros(3000, DTYPE)\nK#[1500] = $", "K#[1500]"),
    "strided array": ("K# = np.array([[0, 0], [$, 0]], DTYPE)[:, 0]", "K#[1]"),
    "array's shape": ("K# = np.zeros(($, 0))", "len(K#)"),
    "record": ("K# = np.array([(1, $)], [('a', 'u1'), ('b', DTYPE)])", "K#[0].b"),
    "numpy scalar": ("K# = np.dtype(DTYPE).type($)", "K#"),
    "vector": ("K# = Vec2(0, $)", "K#.y"),
    "default": ("def f#(a=$): return a", "f#()"),
    "keyword's default": ("def f#(*, a=$): return a", "f#()"),
    "closure": ("f# = (lambda a: lambda: a)($)", "f#()"),
    "member": ("class E#(enum.IntEnum):\n    A = $", "E#.A"),
    "alias": ("E# = enum.IntEnum('E#', [(f'M{n}', n) for n in range(1, 10)] + [('START', $)])", "E#.START"),
    "member's property": ("class E#(enum.IntEnum):\n    A = 1\n    rate = property(lambda _: $)", "E#.A.rate"),
    "member's attribute": ("class E#(enum.Enum):\n    A = 1\nE#.A.rate = $", "E#.A.rate"),
    "enum's attribute": ("class E#(enum.IntEnum):\n    A = 1\nE#.LIMIT = $", "E#.LIMIT"),
    "member's array": ("class E#(enum.Enum):\n    A = (np.arange(3000) == 1500) * $,", "E#.A.value[0][1500]"),
    "library's attribute": ("math.tickfence_test# = $", "math.tickfence_test#"),
    "builtin": ("builtins.tickfence_test# = $", "tickfence_test#"),
    "module's attribute": ("m# = type(sys)('m')\nm#.K = $", "m#.K"),
    "passed module": ("m# = type(sys)('m')\nm#.K = $\ndef f#(source): return source.K", "f#(m#)"),
}
# Each is compiled around the expression before it.
CALLS = {
    "helper": ("def g#(): return $", "g#()"),
    "inner function": ("def g#(): return (lambda: $)()", "g#()"),
    "generator expression": ("def g#(): return sum($ for _ in range(1))", "g#()"),
    "helper as a default": ("def h#(): return $\ndef g#(h=h#): return h()", "g#()"),
    "helper in a closure": ("g# = (lambda h: lambda: h())(lambda: $)", "g#()"),
    "helper in a module": ("n# = type(sys)('n')\nn#.g = lambda: $", "n#.g()"),
    "njit": ("import numba\n@numba.njit\ndef g#(): return $", "g#()"),
}
DTYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
TAIL = "class Thing(Archetype):\n    out: float\n@system\ndef act(me: Thing):\n    me.out = {}\n"


def _source(routes, dtype, value):
    lines, expression = [HEAD], str(value)
    for link, route in enumerate(routes):
        held, expression = (part.replace("#", f"_{link}").replace("$", expression) for part in (STORES | CALLS)[route])
        lines.append(held.replace("DTYPE", repr(dtype)))
    return "\n".join([*lines, TAIL.format(expression)])


def stale(folder, seed):
    """What went wrong, if the system gave any number but the one in its file. Seeds take the stores in turn."""
    rng, path = random.Random(seed), folder / f"edited_{seed}.py"
    routes = [list(STORES)[seed % len(STORES)], *rng.choices(list(CALLS), k=rng.randint(0, 2))]
    dtype, (old, new), got = rng.choice(DTYPES), rng.sample(range(1, 10), 2), []
    for value in (old, new, old):
        path.write_text(_source(routes, dtype, value))
        with World(Grid((0, 0), (1, 1)), workers=0) as world:
            world.submit(path)
            world.spawn("Thing")
            world.step()
            got += world.read("Thing")["out"].tolist()
    return got != [old, new, old] and f"seed {seed}, {' in '.join(routes)}: {got} for {[old, new, old]}"
