"""Compile numba's own library with bounds checks, for as long as a system is being compiled.

numba's `boundscheck` flag covers the indexing in one function, and not in what it calls, such as `np.take`. So every
compilation that a system sets off gets the flag. numba keys what it has compiled by the flags, which keeps this code
apart from that of the program's own `njit` functions. The few accesses that ignore the flag are given a check here.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from numba.core import cgutils, config, inline_closurecall, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np import arrayobj, npyimpl

from tickfence.kernel.kinds import I64
from ..toolchain.numba_internals import CONTEXT_FROM_FLAGS
from ..types.build import refusal
from . import dead_code
from .messages import WRITES_CONSTANT

_context_from_flags = getattr(*CONTEXT_FROM_FLAGS)
_item_pointer, _flat_class = cgutils.get_item_pointer2, arrayobj.make_array_flat_cls
_ufunc_loop = npyimpl.numpy_ufunc_kernel
_subroutines: dict[Any, Any] = {}  # in place of numba's one cache that is not keyed by the flags


def _checking_context(context: Any, flags: Any) -> Any:
    flags.boundscheck = True
    return _context_from_flags(context, flags)


def _raise_unless(context: Any, builder: Any, condition: Any, error: type, message: str) -> None:
    with cgutils.if_unlikely(builder, builder.not_(condition)):
        context.call_conv.return_user_exc(builder, error, (message,))


def _checked_item_pointer(*args: Any, **options: Any) -> Any:
    """The address of an element, for the loops that numba writes in LLVM, such as those of `ufunc.at`."""
    return _item_pointer(*args, **options | {"boundscheck": True})


def _view_pointer(context: Any, builder: Any, kind: Any, array: Any, indices: Any, **options: Any) -> Any:
    """The address at which a view starts. It is not checked again, as an empty slice may start at the array's end."""
    shape, strides = (cgutils.unpack_tuple(builder, sizes, kind.ndim) for sizes in (array.shape, array.strides))
    return _item_pointer(context, builder, array.data, shape, strides, kind.layout, indices, **options)


def _checked_ufunc_loop(context: Any, builder: Any, signature: Any, args: Any, ufunc: Any, kernel: Any) -> Any:
    """A ufunc's loop that checks its operands' shapes. Given an output, as in `a += b`, numba ignores them."""

    def shape_of(kind: Any, value: Any) -> list[Any]:
        is_array = isinstance(kind, types.Array)
        return cgutils.unpack_tuple(builder, context.make_helper(builder, kind, value).shape) if is_array else []

    if len(args) > ufunc.nin:
        shapes = list(map(shape_of, signature.args, args))
        for shape in shapes[: ufunc.nin]:
            for size, wanted in zip(shape[::-1], shapes[ufunc.nin][::-1], strict=False):
                fits = builder.or_(builder.icmp_signed("==", size, wanted), builder.icmp_signed("==", size, I64(1)))
                _raise_unless(context, builder, fits, ValueError, "an operand does not have the shape of the result")
    return _ufunc_loop(context, builder, signature, args, ufunc, kernel)


class _CheckedIndexer(arrayobj.FancyIndexer):
    """`array[mask]`, where numba would accept a mask of any length."""

    def prepare(self) -> None:
        super().prepare()
        for indexer, size in zip(self.indexers, self.shapes, strict=True):
            if isinstance(indexer, arrayobj.BooleanArrayIndexer):
                fits = self.builder.icmp_signed("==", indexer.size, size)
                _raise_unless(self.context, self.builder, fits, IndexError, "a mask is not as long as its array")


def _checked_flat_class(kind: Any) -> Any:
    """`array.flat`, whose index numba neither checks nor counts from the end."""

    def checked(context: Any, builder: Any, array: Any, index: Any) -> Any:
        index = arrayobj.fix_integer_index(context, builder, types.intp, index, array.nitems)
        cgutils.do_boundscheck(context, builder, index, array.nitems)
        return index

    class CheckedFlat(_flat_class(kind)):  # type: ignore[misc]
        def getitem(self, context: Any, builder: Any, of: Any, array: Any, index: Any) -> Any:
            return super().getitem(context, builder, of, array, checked(context, builder, array, index))

        def setitem(self, context: Any, builder: Any, of: Any, array: Any, index: Any, value: Any) -> None:
            if not of.mutable:
                raise refusal(WRITES_CONSTANT)
            super().setitem(context, builder, of, array, checked(context, builder, array, index), value)

    return CheckedFlat


@contextlib.contextmanager
def checked_library() -> Iterator[None]:
    """Within the block, what numba compiles checks its indices and keeps its stores. Other threads are locked out."""
    config.reload_config()  # or numba would notice a changed environment later, and undo the setting below
    replacements = [
        (*CONTEXT_FROM_FLAGS, _checking_context),
        (config, "BOUNDSCHECK", None),  # NUMBA_BOUNDSCHECK=0 would overrule the flag
        (cpu_target.target_context, "cached_internal_func", _subroutines),
        (cgutils, "get_item_pointer2", _checked_item_pointer),
        (cgutils, "get_item_pointer", _view_pointer),
        (npyimpl, "numpy_ufunc_kernel", _checked_ufunc_loop),
        (arrayobj, "FancyIndexer", _CheckedIndexer),
        (arrayobj, "make_array_flat_cls", _checked_flat_class),
        (inline_closurecall, "enable_inline_arraycall", False),  # it wants a comprehension's length in advance
        *dead_code.replacements(),
    ]
    with global_compiler_lock, contextlib.ExitStack() as undo:
        for owner, name, replacement in replacements:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        yield
