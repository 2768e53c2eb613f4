"""Every operation, by its name on `ctx`. A new one also gets a typed method on `Context`, for editors."""

from . import add, cells, claims, contacts, destroy, draws, events, links, queries, set, space, spawn, weights
from .maps import routes, shapes

_ALL = (
    *queries.QUERY_OPERATIONS,
    *(queries.all_of, weights.sample),
    *draws.DRAWS,
    *(add.add, set.set, destroy.destroy, spawn.spawn, contacts.contacts),
    *(cells.at, cells.adjacent),
    *(claims.claim, claims.propose, claims.won, claims.claimed_by, claims.partner),
    *(events.emit, events.events),
    *(links.links, links.links_to, links.link),
    *(shapes.containing, shapes.closest_point, shapes.point_in, routes.route),
    *(space.offset, space.distance, space.origin, space.tick, space.dt, space.time),
)
OPERATIONS = {operation.name: operation for operation in _ALL}
