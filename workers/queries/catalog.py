"""Every query, by the name of its method on `ctx`. Each is described in the file of its kernel."""

from ..contacts import query as contacts
from . import box, by_id, claimed, frustum, nearest, ray, sample, sphere

QUERIES = {
    query.name: query
    for module in (sphere, box, nearest, ray, frustum, by_id, sample, contacts, claimed)
    for query in module.QUERIES
}
