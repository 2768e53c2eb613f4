"""`contacts`: what an entity touched in the last tick, earliest first and then by id.

Beside each hit, the key of the site's pair holds a *mark*: the address of its touch, plus the asker's side.
"""

from tickfence.kernel import Const, inline, kernel
from tickfence.kernel.ops import reinterpret, view
from tickfence.shm_layout.contacts.heap import ContactStore, Touch, touches_of
from tickfence.shm_layout.sorting import sort_pairs
from tickfence.shm_layout.structs import NONE, Table
from ..queries.by_id import row_of
from ..queries.site import Site, room_for_hits, room_for_pairs


@inline
def touch_at(mark: int) -> Touch:
    return view(mark & ~1, Touch)[0]


@inline
def _other_id(mark: int) -> int:
    return touch_at(mark).ids[~mark & 1]


@kernel
def _put_in_order(table: Table, site: Site, count: int) -> None:
    pairs, hits = room_for_pairs(site, count), room_for_hits(site, count)
    sort_pairs(pairs, pairs + count, count)
    for index in range(count):
        pairs[index].key = reinterpret(touch_at(pairs[index].value).time, int)
    sort_pairs(pairs, pairs + count, count)
    for index in range(count):
        pairs[index].key, hits[index] = pairs[index].value, row_of(table, _other_id(pairs[index].value))


@kernel
def contacts(counting: Const[bool], table: Table, site: Site, scene: ContactStore, tick: int, entity_id: int) -> int:
    """Those who are of another archetype, or have been destroyed since, are left out."""
    count = 0
    for touch, side in touches_of(scene, tick, entity_id):
        if row_of(table, touch.ids[1 - side]) != NONE:
            if not counting:
                pair = room_for_pairs(site, count + 1)[count]
                pair.key, pair.value = touch.ids[1 - side], int(touch) + side
            count += 1
    if count and not counting:
        _put_in_order(table, site, count)
    return count
