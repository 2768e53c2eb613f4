"""Every query by brute force, in numpy, from the contract in docs/queries.md. It imports nothing of the engine."""

import math

import numpy as np

f32 = np.float32
quietly = np.errstate(all="ignore")


class BruteForce:
    """Answers as `World` does, about the entities of one `world.read`."""

    def __init__(self, grid, fields):
        self.ids, self.pos = fields["id"], fields["pos"]
        self.half = fields.get("half", np.zeros_like(self.pos))
        self.lo = f32(grid.lo).astype(float)
        self.wrap = np.broadcast_to(grid.wrap, len(grid.lo))
        self.period = f32(grid.hi) - self.lo

    def _squared_distances(self, center):
        center = f32(center)
        outside = self.wrap & ((center < self.lo) | (center >= self.lo + self.period))
        center = np.where(outside, f32(self.lo + (center - self.lo) % self.period), center)
        center = np.where(self.wrap & (center >= self.lo + self.period), f32(self.lo), center)
        apart = np.abs(self.pos - center)
        apart = np.where(self.wrap, np.minimum(apart, np.abs(f32(self.period) - apart)), apart)
        return sum(gap * gap for gap in np.maximum(apart - self.half, f32(0)).T)

    def _in_reach(self, center, radius, without):
        squared = self._squared_distances(center)
        sensible = radius >= 0 and np.isfinite(f32(center)).all()
        return (squared <= f32(radius) * f32(radius)) & (self.ids != without) & sensible, squared

    @quietly
    def within(self, center, radius, without=0):
        return self.ids[self._in_reach(center, radius, without)[0]]

    @quietly
    def nearest(self, center, k, max_distance=math.inf, without=0):
        inside, squared = self._in_reach(center, max_distance, without)
        return self.ids[inside][np.argsort(squared[inside], kind="stable")][: max(k, 0)]

    def _boxed(self, lo, hi, meets):
        lo, hi = f32(lo).astype(float), f32(hi).astype(float)
        chosen = np.full(len(self.ids), (lo <= hi).all())
        for axis, period in enumerate(self.period):
            if not self.wrap[axis]:
                chosen &= meets(axis, lo[axis], hi[axis])
            elif hi[axis] - lo[axis] < period:
                turns = np.round((self.lo[axis] - lo[axis]) / period) + np.arange(-3, 4)
                images = [meets(axis, lo[axis] + shift, hi[axis] + shift) for shift in turns * period]
                chosen &= np.any(images, axis=0)
            elif lo[axis] == hi[axis]:  # both infinite
                chosen[:] = False
        return self.ids[chosen]

    @quietly
    def in_box(self, lo, hi):
        low, high = self.pos - self.half, self.pos + self.half
        return self._boxed(lo, hi, lambda axis, a, b: (high[:, axis] >= a) & (low[:, axis] <= b))

    @quietly
    def centers_in_box(self, lo, hi):
        return self._boxed(lo, hi, lambda axis, a, b: (self.pos[:, axis] >= a) & (self.pos[:, axis] < b))

    @quietly
    def ray(self, origin, direction, max_distance=math.inf):
        origin, direction = f32(origin).astype(float), f32(direction).astype(float)
        low, high = self.pos - self.half, self.pos + self.half
        enter, leave = np.zeros(len(low)), np.full(len(low), math.inf)
        hit = np.full(len(low), np.isfinite([origin, direction]).all() and direction.any())
        for start, step, a, b in zip(origin, direction, low.T.astype(float), high.T.astype(float), strict=True):
            if step == 0:
                hit &= (a <= start) & (start <= b)
            else:
                near, far = (a, b) if step > 0 else (b, a)
                enter, leave = np.maximum(enter, (near - start) / step), np.minimum(leave, (far - start) / step)
        distances = enter * math.sqrt((direction * direction).sum())
        hit &= (enter <= leave) & (distances <= max_distance)
        order = np.argsort(distances[hit], kind="stable")
        return self.ids[hit][order], distances[hit][order]

    @quietly
    def in_frustum(self, planes):
        low, high = (self.pos - self.half).astype(float), (self.pos + self.half).astype(float)
        chosen = np.ones(len(low), bool)
        for *normal, offset in planes:
            chosen &= sum(np.maximum(low * normal, high * normal).T) + offset >= 0
        return self.ids[chosen]
