"""The serial part of the `contacts` phase: make the changes that the sweep asked for, so that they can be undone.

The order of the changes depends on the workers. It decides only where a body stands in its bin,
which no result or counter shows.
"""

from tickfence.kernel import inline, kernel
from tickfence.shm_layout.basics import entry_of, return_to, take_from
from tickfence.shm_layout.contacts.tiling import Body, Change, Tiling
from tickfence.shm_layout.hashmap import erase, lookup, put
from tickfence.shm_layout.storage.clusters import id_at
from tickfence.shm_layout.structs import NONE, Table
from tickfence.workers.queries.by_id import is_live


@inline
def _leave(tiling: Tiling, body: Body) -> None:
    if body.next != NONE:
        tiling.bodies[body.next].previous = body.previous
    if body.previous != NONE:
        tiling.bodies[body.previous].next = body.next
    elif body.next != NONE:
        put(tiling.bins, body.key, body.next)
    else:
        erase(tiling.bins, body.key)
    tiling.layers[body.level].bodies -= 1


@inline
def _enter(tiling: Tiling, number: int, body: Body) -> None:
    body.next, body.previous = lookup(tiling.bins, body.key), NONE
    if body.next != NONE:
        tiling.bodies[body.next].previous = number
    put(tiling.bins, body.key, number)
    tiling.layers[body.level].bodies += 1


@inline
def _new_body(tiling: Tiling, entity_id: int) -> int:
    assert tiling.body_pool.used < tiling.body_pool.capacity
    number = take_from(tiling.body_pool, tiling.bodies, "next")
    tiling.bodies[number].entity_id, tiling.bodies[number].key = entity_id, NONE
    put(tiling.index, entity_id, number)
    return number


@kernel
def _make(tiling: Tiling, change: Change) -> None:
    """Make a change, and turn it into its inverse. Undone last first, each body gets its old number back."""
    if change.body == NONE:
        change.body = _new_body(tiling, change.entity_id)
    else:
        _leave(tiling, tiling.bodies[change.body])
    body = tiling.bodies[change.body]
    assert body.entity_id == change.entity_id
    body.key, change.key = change.key, body.key
    body.level, change.level, body.row = change.level, body.level, change.row
    if body.key != NONE:
        _enter(tiling, change.body, body)
        return
    erase(tiling.index, body.entity_id)
    return_to(tiling.body_pool, tiling.bodies, "next", change.body)
    change.body = NONE


@inline
def _is_at(table: Table, row: int, entity_id: int) -> bool:
    return row >> 6 < table.cluster_pool.top and is_live(table, row) and id_at(table, row) == entity_id


@kernel
def edit_bins(tiling: Tiling) -> None:
    """Apply the sweep's changes. If bodies then outnumber entities, Python destroyed some: find and remove them."""
    log, table = tiling.changes, tiling.table[0]
    for index in range(log.count):
        _make(tiling, entry_of(log, index, Change))
    if tiling.body_pool.used > table.population - table.dying:
        for number in range(tiling.body_pool.top):
            body = tiling.bodies[number]
            if body.key != NONE and not _is_at(table, body.row, body.entity_id):
                change = entry_of(log, log.count, Change)
                change.entity_id, change.key, change.row, change.body = body.entity_id, NONE, body.row, number
                _make(tiling, change)
                log.count += 1
    tiling.changes_made, tiling.swept_clusters = log.count, table.cluster_pool.top


@kernel
def undo_bins(tiling: Tiling) -> None:
    while tiling.changes_made:
        tiling.changes_made -= 1
        _make(tiling, entry_of(tiling.changes, tiling.changes_made, Change))
    tiling.swept_clusters = 0
