"""Contacts by brute force: every pair, and on a torus every image that a move could reach."""

import itertools
from dataclasses import dataclass

import numpy as np


@dataclass
class Moves:
    """One archetype's bodies in one tick."""

    ids: np.ndarray
    start: np.ndarray
    end: np.ndarray  # before wrapping
    half: np.ndarray

    @classmethod
    def coming(cls, world, archetype):
        """What `pos += vel` is about to do."""
        fields = world.read(archetype)
        pos = fields["pos"]
        parts = pos, pos + fields.get("vel", 0), fields.get("half", 0 * pos)
        return cls(fields["id"], *(part.astype(float) for part in parts))

    def only(self, ids):
        kept = np.isin(self.ids, ids)
        return Moves(self.ids[kept], self.start[kept], self.end[kept], self.half[kept])


def first_times(a, b, periods):
    """A matrix of the first time of contact, infinite for none. `periods` has 0 on an open axis."""
    closing = (a.end - a.start)[:, None] - (b.end - b.start)[None]
    to_near_face = (b.start - b.half)[None] - (a.start + a.half)[:, None]
    to_far_face = (b.start + b.half)[None] - (a.start - a.half)[:, None]
    farthest = (abs(closing) + np.maximum(abs(to_near_face), abs(to_far_face))).max(axis=(0, 1), initial=0)
    laps = [int(far // period) if period else 0 for far, period in zip(farthest, periods, strict=True)]
    times = np.full(closing.shape[:2], np.inf)
    for image in itertools.product(*(range(-lap, lap + 1) for lap in laps)):
        near, far = (face + np.multiply(image, periods) for face in (to_near_face, to_far_face))
        with np.errstate(divide="ignore", invalid="ignore"):
            opens, closes = np.minimum(near / closing, far / closing), np.maximum(near / closing, far / closing)
        opens = np.where(closing == 0, np.where((near <= 0) & (far >= 0), 0, np.inf), opens).max(axis=2).clip(0)
        closes = np.where(closing == 0, 1, closes).min(axis=2).clip(max=1)
        times = np.minimum(times, np.where(opens <= closes, opens, np.inf))
    return times


def contacts(a, b, periods):
    """`(time, id of a, id of b)` in order. Within one archetype a pair comes once, the lower id first."""
    times = first_times(a, b, periods)
    found = [(float(times[i, j]), int(a.ids[i]), int(b.ids[j])) for i, j in np.argwhere(times <= 1)]
    return sorted(contact for contact in found if a is not b or contact[1] < contact[2])
