"""A system's scratch memory, from which numba's lists, arrays and texts come in place of `malloc`.

Small blocks have sizes that are powers of two, and one that is given back waits for the next entity. Only the thread
that runs the system uses them. The functions here take the places of those of numba's runtime.
"""

from tickfence.kernel import Ptr, Struct, inline, kernel, struct
from tickfence.kernel.ops import bit_length, call_address, call_c, copy_bytes, field, rarely, static, view, zero_bytes

_HEADER = 64  # bytes before a block's data, which is thus aligned for any vector
_SIZES = 21  # a block of over a megabyte is freed at once
_RESIZABLE = -1  # as a destructor: the data is a block of its own, and `context` destroys its items


@struct
class Block(Struct):
    """Its first five fields are those of numba's `MemInfo`."""

    references: int
    destructor: int
    context: int
    data: int
    size: int
    size_bits: int
    following: int  # among the spares
    older: int  # among all


@inline
def _spares() -> Ptr[int]:
    return static("scratch", int, _SIZES)


@inline
def _newest() -> Ptr[int]:
    return static("newest block", int, 1)


@kernel
def _new_block(size: int, size_bits: int) -> int:
    address = call_c(
        "aligned_alloc", int, _HEADER, _HEADER + (1 << size_bits if size_bits < _SIZES else size + 63 & -64)
    )
    if address:
        block = view(address, Block)[0]
        block.size_bits, block.older, _newest()[0] = size_bits, _newest()[0], address
    return address


@kernel
def _free_block(address: int) -> None:
    link = _newest()
    while link[0] != address:
        link = field(view(link[0], Block)[0], "older")
    link[0] = view(address, Block)[0].older
    call_c("free", None, address)


@inline
def _take(size: int, destructor: int) -> int:
    """The address of a block, or 0 if there is no memory."""
    size_bits = bit_length(max(size, _HEADER) - 1)
    address = _spares()[size_bits] if size_bits < _SIZES else 0
    if rarely(not address):
        address = _new_block(size, size_bits) if size >= 0 else 0
        if not address:
            return 0
    else:
        _spares()[size_bits] = view(address, Block)[0].following
    block = view(address, Block)[0]
    block.references, block.destructor, block.data, block.size = 1, destructor, address + _HEADER, size
    return address


@inline
def _give_back(address: int) -> None:
    block = view(address, Block)[0]
    if rarely(block.size_bits >= _SIZES):
        _free_block(address)
    else:
        block.following, _spares()[block.size_bits] = _spares()[block.size_bits], address


@kernel
def free_scratch() -> None:
    """Free every block, also those that an entity held when it failed."""
    while _newest()[0]:
        address = _newest()[0]
        _newest()[0] = view(address, Block)[0].older
        call_c("free", None, address)
    zero_bytes(_spares(), 8 * _SIZES)


@inline
def allocate(size: int) -> int:
    address = _take(size, 0)
    return address + _HEADER if address else 0


@inline
def free(data: int) -> None:
    if data:
        _give_back(data - _HEADER)


@inline
def new_aligned(size: int, alignment: int) -> int:
    return _take(size, 0)


@inline
def new_fixed(size: int) -> int:
    return _take(size, 0)


@inline
def new_with_destructor(size: int, destructor: int) -> int:
    return _take(size, destructor)


@inline
def replace_data(address: int, size: int) -> int:
    block = view(address, Block)[0]
    block.data, block.size = allocate(size), size
    return block.data


@inline
def new_resizable_with_destructor(size: int, destructor: int) -> int:
    address = _take(0, _RESIZABLE)
    if not (address and replace_data(address, size)):
        return 0
    view(address, Block)[0].context = destructor
    return address


@inline
def new_resizable(size: int) -> int:
    return new_resizable_with_destructor(size, 0)


@inline
def resize(address: int, size: int) -> int:
    block = view(address, Block)[0]
    old, kept = block.data, min(block.size, size)
    size_bits = view(old - _HEADER, Block)[0].size_bits
    if size_bits < _SIZES and 0 <= size <= 1 << size_bits:
        block.size = size
    elif replace_data(address, size):
        copy_bytes(block.data, old, kept)
        free(old)
    return block.data


@inline
def free_data(address: int, data: int) -> None:
    free(data)
    if view(address, Block)[0].data == data:
        view(address, Block)[0].data = 0


@inline
def destroy(address: int) -> None:
    block = view(address, Block)[0]
    if block.destructor == _RESIZABLE:
        if rarely(block.context):
            call_address(block.context, block.data)
        free(block.data)
    elif rarely(block.destructor):
        call_address(block.destructor, block.data, block.size, 0)
    _give_back(address)
