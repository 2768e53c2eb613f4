"""Links in shared memory. They are entities whose fields `source` and `target` are ids, and that is all the state.

An `Adjacency` is an index of them, which can always be built again: for each *node* of one end's archetype, a list of
its links in the order of their ids. A node is an entity's row if it has no place, as such rows last. An entity that
has a place keeps its node when it changes rows, so a move changes two words, however many links it has.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from tickfence.kernel import Descriptor, Ptr, Struct, i32, inline, struct, u32
from .schema import ID, Field, FieldType, Schema

ENDS = ("source", "target")
END_FIELDS = tuple(Field(name, ID.type) for name in ENDS)
MOST_LINKS = 2**28  # of one kind; the lists' entries, with their spare room, are numbered in 32 bits
SIZE_CLASSES = 128


@dataclass(frozen=True)
class LinkSchema(Schema):
    directed: bool = True

    fixed = ENDS

    def in_world(self, dims: int, is_coarse: bool) -> "LinkSchema":
        return replace(self, ends=tuple(end.in_world(dims, is_coarse) for end in self.ends)) if is_coarse else self

    @property
    def is_symmetric(self) -> bool:
        """Whether nothing tells its ends apart, so that one list serves both."""
        return not self.directed and self.ends[0].name == self.ends[1].name

    @property
    def too_many(self) -> str:
        return f"A world can have {MOST_LINKS:,} {self.name} links. Use fewer, or split them between two kinds."

    @property
    def _span(self) -> str:
        return ("from {} to {}" if self.directed else "between {} and {}").format(*(end.name for end in self.ends))

    @property
    def identity(self) -> tuple[str, list[tuple[str, FieldType]]]:
        return f"{self.name} {self._span}: {[end.identity for end in self.ends]}", super().identity[1]

    def __str__(self) -> str:
        return f"the link {Schema(self.name, self.fields[len(ENDS) :])} {self._span}"


@struct
class Head(Struct):
    """Where one node's list lies among the entries."""

    start: u32
    count: u32
    capacity: u32


@struct
class Adjacency(Descriptor):
    heads: Ptr[Head]  # by node
    others: Ptr[u32]  # by entry, the node at the far end
    links: Ptr[u32]  # by entry, the link's row; at the start of a free block, the next one
    nodes: Ptr[i32]  # by row, the near end's node; null if that is the row
    far_rows: Ptr[i32]  # by node, the far end's row, if it has a place
    dead: Ptr[u32]  # by node, how many in its list turns have destroyed; null unless the ends are kept
    opposite: int  # the address of the lists from the other end
    builds: int  # counts the times that they were built
    node_count: int  # an exclusive upper bound of the nodes
    closings: int  # counts the times that turns have closed a list up
    top: int  # the entries below it are in blocks. Entry 0 is in none, and ends the lists of free blocks
    capacity: int
    least: int  # the smallest block. Lists that change get room to do so in place, which keeps them in order
    wanted: int  # the capacity that an insertion stopped for
    free: Annotated[Ptr[u32], SIZE_CLASSES]  # by size class, the first free block


@struct
class Ends(Struct):
    """The way from a link's row to those of its source and its target, which is kept once a system needs it."""

    nodes: Annotated[Ptr[int], 2]  # the address of a u32 for each link's row
    rows: Annotated[Ptr[int], 2]  # the address of an i32 for each node, if the end has a place


@inline
def node_of(lists: Adjacency, row: int) -> int:
    return lists.nodes[row] if lists.nodes else row


@inline
def head_of(lists: Adjacency, row: int) -> Head:
    return lists.heads[node_of(lists, row)]
