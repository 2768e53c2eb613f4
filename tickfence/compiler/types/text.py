"""The value of a `str` field in compiled code: its code. It is copied, and compared with another or with a constant.

To numba, a choice between two constants is a string that is made as the system runs. If such a one meets a field, the
system is compiled again, with every such choice a `Text`.
"""

import operator
from typing import Any

from numba.core import types
from numba.core.imputils import lower_builtin, lower_cast, lower_constant
from numba.core.typeconv import Conversion
from numba.core.typing.templates import signature
from numba.extending import typeof_impl

from tickfence.kernel.kinds import I1, I64
from tickfence.shm_layout.storage.interned import Code
from .base import Emitter, ModelType, typing_rule
from .build import Arg, Emit, refusal

USES = "A system can only copy text, and compare it with `==`, `!=` or `in` a tuple"


class NeedsCodes(Exception):
    """The system must be compiled again, with `Build.has_codes`."""


class TextType(ModelType):
    members = (types.int64,)

    def __init__(self) -> None:
        super().__init__("str")

    def attribute(self, name: str) -> Emitter:
        raise refusal(f"{USES}, so it has no '{name}'. Do that in Python, and keep the answer in a field.")

    def unify(self, context: Any, other: Any) -> Any:
        return self if is_text(other) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if is_text(other) else None


TEXT = TextType()
typeof_impl.register(Code)(lambda value, context: TEXT)


def is_text(kind: Any) -> bool:
    return isinstance(kind, TextType | types.StringLiteral | types.UnicodeType)


def _constant(g: Emit, code: Code) -> Any:
    g.build.access.texts.add(code)
    return I64(int(code))


def code_in(g: Emit, text: Arg) -> Any:
    if text.type == TEXT:
        return g.parts(text)[0].value
    if isinstance(text.type, types.StringLiteral):
        return _constant(g, Code(text.type.literal_value))
    if not g.build.has_codes:
        raise NeedsCodes
    raise g.build.error(f"{USES}, and this text is made as it runs. Choose among constants, as from a tuple.")


@lower_constant(TextType)
def _lower_constant(context: Any, builder: Any, kind: TextType, value: Code) -> Any:
    g = Emit(context, builder)
    return g.make(TEXT, _constant(g, value))


@lower_cast(types.StringLiteral, TextType)
@lower_cast(types.UnicodeType, TextType)
def _as_code(context: Any, builder: Any, source: Any, to: TextType, value: Any) -> Any:
    g = Emit(context, builder)
    return g.make(TEXT, code_in(g, Arg(source, value)))


def _register(function: Any, symbol: str) -> None:
    typing_rule(
        function,
        lambda args: signature(types.boolean, TEXT, TEXT) if TEXT in args and all(map(is_text, args)) else None,
    )

    @lower_builtin(function, TextType, TextType)
    def lower(context: Any, builder: Any, sig: Any, values: Any) -> Any:
        return builder.icmp_signed(symbol, *(builder.extract_value(value, 0) for value in values))


_register(operator.eq, "==")
_register(operator.ne, "!=")


def truth(symbol: str) -> Any:
    """The plan of `if text:`, or with "==" of `not text`."""

    def plan(_: TextType) -> Emitter:
        return types.boolean, lambda g, text: g.builder.icmp_signed(symbol, code_in(g, text), I64(0))

    return plan


def is_among(items: Any, text: Any) -> Emitter:
    """The plan of `text in items`."""
    if not (isinstance(items, types.BaseTuple) and all(map(is_text, (*items, text)))):
        raise refusal(f'{USES}, as in `me.kind in ("shop", "school")`.')

    def emit(g: Emit, items: Arg, text: Arg) -> Any:
        found, code = I1(0), code_in(g, text)
        for item in g.parts(items):
            found = g.builder.or_(found, g.builder.icmp_signed("==", code_in(g, item), code))
        return found

    return types.boolean, emit
