"""The random streams, which the docs promise only to be repeatable. Another generator changes this file alone."""

import hashlib
import math

_WORD, _STEP, _APART = 2**64, 0x9E3779B97F4A7C15, 0xD1342543DE82EF95


def _mix(value):
    """The output function of SplitMix64."""
    value %= _WORD
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        value = (value ^ value >> shift) * factor % _WORD
    return value ^ value >> 31


def first_cell_key(raster):
    """What stands for the id of a raster's first cell."""
    return 2**62 + (int.from_bytes(hashlib.sha256(raster.encode()).digest()[:4]) >> 3 << 32)


class SystemDraws:
    """The draws of one pass of one system in one tick."""

    def __init__(self, seed, tick, name, earlier_passes):
        self._tick_stream = _mix(_mix(seed + _STEP) + tick * _STEP)
        self._salt = int.from_bytes(hashlib.sha256(f"{name}/{earlier_passes}".encode()).digest()[:8], "little")
        self._stream = _mix(self._tick_stream + self._salt)

    def of(self, key, picks=0):
        """`picks` counts those of the clock, so that each turn has draws of its own."""
        return EntityDraws(self._stream + picks * 0xA24BAED4963EE407 + key * _APART)

    def rank(self, key):
        """An entity's place in a random order of turns."""
        return _mix(self._stream + key * _APART) >> 1

    def dealt(self, cells):
        """Cells in a random order of turns."""
        order = [*cells]
        for at in range(len(order)):
            other = _mix(self._stream + at * _APART) * (at + 1) >> 64
            order[at], order[other] = order[other], order[at]
        return order

    def pick(self, picks, count):
        """Which of some turns that are due goes next."""
        return _mix(self._stream + picks * _STEP) * count >> 64

    def shuffled(self, keys, is_pairing):
        """The order in which claimants, or proposers, are served."""
        stream = _mix(self._tick_stream + ~(self._salt ^ is_pairing))
        return sorted(keys, key=lambda key: _mix(stream ^ _mix(key)))


class EntityDraws:
    def __init__(self, state):
        self._state = state

    def bits(self):
        self._state += _STEP
        return _mix(self._state)

    def fraction(self):
        return (self.bits() >> 12) / 2**52

    def first_of_shuffle(self, items, k):
        self._state += _STEP
        for at in range(min(k, len(items))):
            other = at + (_mix(self._state + at * 0xDA942042E4DD58B5) * (len(items) - at) >> 64)
            items[at], items[other] = items[other], items[at]
        return items[:k]

    def ranking(self):
        """A function that gives each entity its place in a random order."""
        bits = self.bits()
        return lambda entity: _mix(bits ^ _mix(entity.key)) >> 1

    def ranking_by(self, weight):
        """The same for a race in which each entity's time is exponential, with its weight as the rate."""
        rank = self.ranking()
        return lambda entity: -math.log((rank(entity) >> 11 | 1) / 2**52) / getattr(entity, weight)
