"""What the systems of one *window* share: a stage in which the coordinator runs turns, and no worker runs."""

from typing import Annotated

from tickfence.kernel import Descriptor, Ptr, Struct, f32, struct, u8
from .basics import Buffer
from .structs import Pair, Table

# Who goes first.
AT_RANDOM, BY_ID, ASCENDING, DESCENDING, BY_CLOCK = range(5)
# What a system's kernel is called for.
OPEN, RUN, CLOSE = range(3)
# Why a birth or a move gave no row.
NO_ROOM, NO_PLACE = -2, -3


@struct
class Pool(Descriptor):
    """One system's entities whose time has come: each a `Pair` of its id and its `turn_of`."""

    items: Buffer
    count: int
    fresh: int  # those from here on came during the turn `serial`
    serial: int


@struct
class Seat(Descriptor):
    """One system's place in a window, for one of its archetypes."""

    number: int
    table: Ptr[Table]
    task: int
    entry: int  # the address of its kernel
    turns: int  # taken so far
    stream: int  # of its draws; for a raster, from its first key on
    field: Ptr[Ptr[u8]]  # the word with the address of the column that orders it, or that holds its times
    # In an order:
    first: int  # its rows have the numbers from here on in the window's list
    rows: int
    key_type: int  # of that column, as a place in `KEY_TYPES`
    ranks: int  # if that holds texts, the address of the `Map` from their codes to their ranks
    may_choose: int  # its guard may leave rows out
    has_chosen: int
    chosen: Buffer  # a mask for each cluster, of the rows that have a place in the order
    # On a clock:
    pool: Ptr[Pool]
    agreement: int  # of the times; this and the next are the addresses of summaries, and 0 for a raster
    alarm: int


@struct
class Written(Struct):
    """A field that turns may assign. `before` and `own` hold the addresses of its columns, in two banks."""

    table: Ptr[Table]
    agreement: int  # the address of its `Summary`; 0 for a raster
    before: Ptr[int]
    own: Ptr[int]
    width: int
    size: int  # of one number
    column_bits: int


@struct
class Ledger(Descriptor):
    """How turns make, move and destroy the entities of one archetype."""

    table: Ptr[Table]
    shared: int  # this and the next are addresses
    window: int
    columns: Ptr[Ptr[int]]  # for each, the word with its address in the bank that turns use
    # The addresses of kernels, which take this ledger first:
    give_birth: int
    kill: int
    follow: int  # has the overlay follow a row; 0 if there is none
    overlay: Ptr[Table]
    laps: Annotated[Ptr[Ptr[f32]], 3]  # if it is swept round a torus, by row what wrapping has taken from `pos`
    births: int  # the address of the world's `BirthJournal`
    is_full: int
    # If links end at it:
    lists: Ptr[Pair]  # the addresses of each `Adjacency`, and of its links' ledger
    list_count: int
    nodes: Annotated[Ptr[int], 4]  # if it also has a place, the addresses of what `MovingNodes` keeps
    # If it is a link, for its source and its target:
    sides: Annotated[Ptr[int], 2]  # the address of the `Adjacency`
    end_tables: Annotated[Ptr[Ptr[Table]], 2]
    end_offsets: Annotated[Ptr[int], 2]  # in a record
    ends: int  # the address of its `Ends`


@struct
class Calendar(Descriptor):
    """The later times of a tick, each filed in a list for its share of the tick, which is its *day*."""

    firsts: Buffer  # for each day, its first page of entries, or 0
    pages: Buffer
    top: int  # the last page that was ever used
    free: int
    filed: int
    days: int
    today: int  # the days up to this one have gone to the heap
    start: float
    days_per_time: float
    postponed: int  # how many times of this tick have had to wait, here or in the heap


@struct
class Window(Descriptor):
    seats: Ptr[Seat]
    seat_count: int
    written: Ptr[Written]
    written_count: int
    order: int
    salt: int
    stream: int  # of the shuffles
    polled_ns: int  # when it last asked whether to stop
    looked_ns: int  # when it last looked at the time, which it does if a count of turns has none of these bits:
    look_mask: int
    # The next turn:
    seat: int  # NONE once all are taken
    row: int
    # Turns that wait: in an order, of those whom a turn has woken, by their keys; on a clock, by their times.
    heap: Buffer
    waiting: int
    spare: Buffer
    # In an order:
    listed: Buffer  # each a row's number, below the top bits of its rank
    count: int
    taken: int
    first_newborn: int  # an id
    has_float_keys: int
    # On a clock:
    now: float
    limit: float  # a time below this is in the tick
    calendar: Calendar
    serial: int  # counts the picks of a turn
    pools: Ptr[Pool]
    pool_count: int
    due: int  # in all pools
    is_unsorted: int  # some pool's fresh entries are not in id order
