"""A query's scratch memory. Each call site in a system has its own `Site`, so nested queries share nothing."""

import math
from typing import Annotated

from tickfence.kernel import Descriptor, F32x4, F64x4, Ptr, Struct, f32, i32, inline, kernel, struct, u32
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import iota, pack, select, view, zero_bytes
from tickfence.shm_layout.basics import Buffer, every, free_buffer, room_for
from tickfence.shm_layout.structs import SLOTS, Map, Pair

_MOST_LANES = 32


@struct
class Window(Struct):
    """A box, and on a torus its images one period down and one up."""

    lo: Annotated[Ptr[F32x4], 3]
    hi: Annotated[Ptr[F32x4], 3]
    seam: int  # the first image is not enough, and offsets need wrapping


@struct
class Askers(Descriptor):
    """The cluster that a system is running over, whose queries may share a shortlist. With no population, none do."""

    lo: F32x4
    hi: F32x4
    population: int
    stamp: int  # differs for each cluster and tick
    stage: int  # differs for each run of a stage, during which no table changes; 0 outside a system


@struct
class Shortlist(Descriptor):
    """Candidates packed without gaps, in the order of a walk: an array per coordinate and half, then the rows."""

    memory: Buffer
    count: int
    stride: int
    seam: int
    lo: F32x4  # it holds all that touches this region
    hi: F32x4


@struct
class KdTree(Struct):
    """What `nearest` searches instead of the grid, once the grid has cost more than the tree would have."""

    items: Buffer
    nodes: Buffer
    node_count: int  # 0 until it is needed
    stage: int  # the rest holds for this stage and table only
    table: int
    wasted_ns: int  # an estimate, from counts
    uses_left: int  # how many queries use it before the grid is tried again


@struct
class Walk(Descriptor):
    """In turns, how far a loop has come through a list of links."""

    place: int
    end: int
    passed: int  # the dead, since it last closed a list up
    closings: int  # of the lists, as of `place` and `end`
    last: int  # the link that it gave last, and the one that ended the list when it began
    final: int


@struct
class Seeking(Descriptor):
    """How far a sieve has come in drawing candidates from a whole table."""

    mapped: int  # of its hits, those that are in the map of the kept
    scanned: int  # of the places, those that were looked at for a bad weight
    copies: int  # its private nodes of an urn
    place: int  # the last that it drew from there


@struct
class Planner(Descriptor):
    """The memory of searches for routes, and what is kept of them. See `maps/routes.py`."""

    heap: Buffer
    waiting: int
    labels: Buffer  # by node, the cost from there to the goal, as a float's bits. Between searches all are infinite
    labelled: int  # of so many nodes
    reached: Buffer  # the nodes whose labels are not
    steps: Buffer  # by node, where the last lone search goes from there
    spent: int  # the nodes that the last route's search reached
    # The rest holds while these do: the address of the costs, their version, and five counts of the links.
    known: Annotated[Ptr[int], 7]
    goals: Map  # by goal, the nodes that its lone searches have reached, or its tree
    goal_entries: Buffer
    goal_count: int
    trees: Buffer  # each has a step for every node
    uses: Buffer  # for each tree, its goal and when it was last used
    tree_count: int
    clock: int
    unguided: int  # the nodes that lone searches have reached, for goals that have no tree
    landmarks: Buffer
    has_landmarks: int


@struct
class Site(Descriptor):
    hits: Buffer  # the answer: rows
    pairs: Buffer  # for sorting; afterwards the keys hold each hit's details
    clusters: Buffer
    spare: Buffer  # a frustum's planes, a sample's ranks, or room to sort a pile
    window: Window
    shortlist: Shortlist
    # The same address as the hits'. Not knowing that, LLVM broadcasts a row straight from memory, which is free.
    hits_again: Ptr[i32]
    group: (
        Shortlist  # the part of the shortlist that the current group of lanes can reach, and the box of their centres
    )
    stamp: int  # of the askers that the shortlist was made for
    attempts: int
    frontier: int  # the shortlist's last cluster; the next askers will need those after it
    guess: float  # the radius that `nearest` tries first
    lately: float  # a running mean of the radii that it needed
    tree: KdTree
    walk: Walk
    planner: Planner
    sifted: int  # the hits that it holds, if it is a sieve
    seeking: Seeking
    living_stage: int  # if not 0, `clusters` has the rows of the living of this table, for this stage
    living_table: int
    # For a listed query:
    records: Buffer
    places: Buffer
    dealt: Ptr[F32x4]  # the records that the lists point into
    list_mask: int  # all ones, or 0 if there are no lists and every lane takes every record
    iterations: Buffer
    iteration_keys: Buffer
    iteration_count: int
    listed: Annotated[Ptr[i32], 16]  # the iterations of each lane
    rest: int  # for so many groups, lanes do not try to choose together
    last_rest: int
    # For kept lists, the records of one cluster's candidates:
    kept_records: Buffer
    kept_stamp: int
    kept_parts: int
    upcoming: int  # the part of the next cluster's page that this group's loop prefetches, up to `unfetched`
    unfetched: int
    # For a search that two loops share, the last group of lanes that made it:
    opened_stamp: int
    opened_group: int
    opened_count: int
    opened_lanes: Annotated[Ptr[f32], 4 * 16]


@inline
def hits_of(site: Site) -> Ptr[u32]:
    return view(site.hits.data, u32)


@inline
def room_for_hits(site: Site, count: int) -> Ptr[u32]:
    return room_for(site.hits, 4 * (count + 16), u32)


@inline
def room_for_pairs(site: Site, count: int) -> Ptr[Pair]:
    """Twice the room, as a sort needs."""
    return room_for(site.pairs, 32 * count + 16, Pair)


@inline
def open_site(site: Site) -> None:
    """Give it the memory that a loop may read before any query has run, or past its last result."""
    room_for_hits(site, 0)
    room_for_pairs(site, 0)
    room_for(site.clusters, 4 * SLOTS, u32)
    room_for(site.places, _MOST_LANES * SLOTS, u32)


@inline
def key_of(site: Site, hit: int) -> int:
    return view(site.pairs.data, Pair)[hit].key


@kernel
def set_plane(site: Site, index: int, x: float, y: float, z: float, offset: float) -> None:
    """Store a plane in `spare`. One whose normal is not finite becomes NaN, so that nothing is inside it."""
    plane = pack((x, y, z, offset), float)
    sensible = every((plane - plane == 0) | (iota(4) == 3))
    room_for(site.spare, 32 * (index + 1), F64x4)[index] = select(sensible, plane, math.nan)


@kernel
def free_site(site: Site) -> None:
    for buffer in (site.hits, site.pairs, site.clusters, site.spare, site.shortlist.memory, site.group.memory):
        free_buffer(buffer)
    for buffer in (site.records, site.places, site.iterations, site.iteration_keys, site.tree.items, site.tree.nodes):
        free_buffer(buffer)
    planner = site.planner
    for buffer in (planner.heap, planner.labels, planner.reached, planner.steps, planner.goal_entries, planner.trees):
        free_buffer(buffer)
    for buffer in (planner.uses, planner.landmarks, site.kept_records):
        free_buffer(buffer)
    zero_bytes(site, size_of(Site))
