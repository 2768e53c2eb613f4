"""Diffusion, Life and the ants on a torus, by hand. Indices are unsigned, and the interior has no test of the edge."""

from typing import Any

import numpy as np
from numba import njit, prange, uint64

from benchmarks.rivals.draws import bits32

ONE = np.uint64(1)
F = np.float32


@njit(parallel=True)
def diffuse(old: Any, new: Any, own: Any, each: Any) -> None:
    nx, ny = old.shape
    last = uint64(ny - 1)
    for x in prange(nx):
        up, row, down = old[(np.int64(x) + nx - 1) % nx], old[x], old[(np.int64(x) + 1) % nx]
        for y in range(ONE, last):
            new[x, y] = own * row[y] + each * (up[y] + row[y - ONE] + row[y + ONE] + down[y])
        new[x, 0] = own * row[0] + each * (up[0] + row[last] + row[1] + down[0])
        new[x, last] = own * row[last] + each * (up[last] + row[last - ONE] + row[0] + down[last])


def diffuse_in_numpy(old: Any, new: Any) -> None:
    padded = np.pad(old, 1, "wrap")
    np.add(padded[:-2, 1:-1], padded[2:, 1:-1], out=new)
    for part in (padded[1:-1, :-2], padded[1:-1, 2:], old):
        new += part
    new *= F(0.2)


def diffusion_in_taichi(start: Any, threads: int) -> tuple[Any, Any]:
    """A function that takes one step, and one that reads the field."""
    import taichi as ti

    ti.init(arch=ti.cpu, cpu_max_num_threads=threads, log_level=ti.ERROR)
    (nx, ny), fields = start.shape, [ti.field(ti.f32, start.shape) for _ in range(2)]
    fields[0].from_numpy(start)

    def stencil(old, new):  # type: ignore[no-untyped-def]
        for x in range(nx):
            up, down = (x - 1) % nx, (x + 1) % nx
            for y in range(1, ny - 1):
                new[x, y] = 0.2 * (old[x, y] + old[up, y] + old[x, y - 1] + old[x, y + 1] + old[down, y])
            for y, left, right in ti.static(((0, ny - 1, 1), (ny - 1, ny - 2, 0))):
                new[x, y] = 0.2 * (old[x, y] + old[up, y] + old[x, left] + old[x, right] + old[down, y])

    stencil.__annotations__ = {"old": ti.template(), "new": ti.template()}
    kernel = ti.kernel(stencil)

    def step() -> None:
        kernel(*fields)
        ti.sync()
        fields.reverse()

    return step, lambda: fields[0].to_numpy()


@njit(inline="always")
def _lives(up: Any, row: Any, down: Any, left: Any, y: Any, right: Any) -> Any:
    around = np.uint8(up[left] + up[y] + up[right] + row[left] + row[right] + down[left] + down[y] + down[right])
    return np.uint8(around | row[y]) == 3


@njit(parallel=True)
def live(old: Any, new: Any) -> None:
    nx, ny = old.shape
    last = uint64(ny - 1)
    for x in prange(nx):
        up, row, down = old[(np.int64(x) + nx - 1) % nx], old[x], old[(np.int64(x) + 1) % nx]
        for y in range(ONE, last):
            new[x, y] = _lives(up, row, down, y - ONE, y, y + ONE)
        new[x, 0], new[x, last] = _lives(up, row, down, last, 0, 1), _lives(up, row, down, last - ONE, last, 0)


def live_in_numpy(old: Any, new: Any) -> None:
    """The sum over three by three is taken an axis at a time."""
    padded = np.pad(old, 1, "wrap")
    rows = padded[:-2] + padded[1:-1]
    rows += padded[2:]
    around = rows[:, :-2] + rows[:, 1:-1]
    around += rows[:, 2:]
    around -= old
    around |= old
    np.equal(around, 3, out=new.view(bool))


@njit(inline="always")
def _cell(x: Any, y: Any, size: Any) -> Any:
    """`size` is a power of two, and no point is farther than that outside."""
    return uint64((int(x + size) & (size - 1)) * size + (int(y + size) & (size - 1)))


@njit(parallel=True, fastmath=True)
def move_ants(x: Any, y: Any, hx: Any, hy: Any, cells: Any, scent: Any, size: int, tick: int) -> None:
    for ant in prange(len(x)):
        px, py, dx, dy = x[ant], y[ant], hx[ant], hy[ant]
        on_left = scent[_cell(px + F(6) * dx - F(3) * dy, py + F(6) * dy + F(3) * dx, size)]
        on_right = scent[_cell(px + F(6) * dx + F(3) * dy, py + F(6) * dy - F(3) * dx, size)]
        turn = F(np.int32(bits32(ant, tick) >> uint64(8))) * (F(2.0**-25) if on_left > on_right else F(-(2.0**-25)))
        dx, dy = dx - dy * turn, dy + dx * turn
        scale = F(1) / np.sqrt(dx * dx + dy * dy)
        hx[ant], hy[ant], px, py = dx * scale, dy * scale, px + dx * scale, py + dy * scale
        x[ant], y[ant] = px - F(size) * np.floor(px / F(size)), py - F(size) * np.floor(py / F(size))
        cells[ant] = _cell(px, py, size)


@njit
def deposit(cells: Any, scent: Any) -> None:
    """Serial, as numba has no atomic add on the CPU."""
    for cell in cells:
        scent[cell] += F(1)
