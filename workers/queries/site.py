"""Each place in a system where a query is asked has a `Site` of its own, so nested queries share no scratch."""

from typing import Annotated

from tickfence.kernel import F32x4, Ptr, Struct, i32, inline, kernel, struct, u32
from tickfence.kernel.ops import view
from tickfence.shm_layout.basics import Buffer, free_buffer, room_for
from tickfence.shm_layout.structs import Pair


@struct
class Window(Struct):
    """A box, and on a torus its images one period down and one up."""

    lo: Annotated[Ptr[F32x4], 3]
    hi: Annotated[Ptr[F32x4], 3]
    seam: int  # the first image is not enough, and offsets need wrapping


@struct
class Batch(Struct):
    """The cluster whose entities are asking. With no population, nothing is batched."""

    lo: F32x4
    hi: F32x4
    population: int
    stamp: int  # differs for each cluster and tick


@struct
class Tile(Struct):
    """Candidates packed without gaps, in the order of a walk: an array per coordinate and half, then the rows."""

    memory: Buffer
    count: int
    stride: int
    seam: int
    lo: F32x4  # it holds all that touches this region
    hi: F32x4


@struct
class Site(Struct):
    hits: Buffer  # the answer: rows
    pairs: Buffer  # for sorting; a ray leaves its distances in the keys
    clusters: Buffer
    spare: Buffer  # a frustum's planes, or a sample's ranks
    window: Window
    tile: Tile
    # The same address as the hits'. Not knowing that, LLVM broadcasts a row straight from memory, which is free.
    hits_again: Ptr[i32]
    group: Tile  # the part of the tile that the lanes now asking can see
    listed: Annotated[Ptr[i32], 16]  # the hits of each lane, if they are listed
    stamp: int  # the asker that the tile was made for
    attempts: int
    frontier: int  # the tile's last cluster; the next askers will need those after it
    guess: float  # the radius that `nearest` tries first
    lately: float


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


@kernel
def free_site(site: Site) -> None:
    for buffer in (site.hits, site.pairs, site.clusters, site.spare, site.tile.memory, site.group.memory):
        free_buffer(buffer)
