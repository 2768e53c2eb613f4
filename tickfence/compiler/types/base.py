"""The base of our numba types: a struct of plain members, whose attributes are described in one place each."""

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global, signature
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from tickfence.kernel import f32
from tickfence.model.rules import Refusal
from .build import Arg, Emit, refusal

NUMBA_TYPES = {int: types.int64, float: types.float64, f32: types.float32, bool: types.boolean}
# A type, and a function that emits a value of it. Typing uses the first and lowering both.
Emitter = tuple[Any, Callable[..., Any]]


class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        members = [(f"m{index}", member) for index, member in enumerate(kind.members or (types.int8,))]
        super().__init__(manager, kind, members)


class ModelType(types.Type):
    members: tuple[Any, ...] = ()

    def __init_subclass__(cls) -> None:
        register_model(cls)(_Model)

    def __init__(self, name: str, *key: Any) -> None:
        self._key = (name, *key)
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self._key

    def attribute(self, name: str) -> Emitter:
        """The type of an attribute, and the emitter that reads it, which is called as `emit(g, self)`."""
        raise refusal(f"{self} has no attribute '{name}'.")

    def assign(self, g: Emit, target: Arg, name: str, value: Arg) -> None:
        raise g.build.error(f"'{name}' of {self} cannot be assigned.")


@infer_getattr
class _Attributes(AttributeTemplate):
    key = ModelType

    def generic_resolve(self, kind: ModelType, name: str) -> Any:
        return None if name.startswith("__") else kind.attribute(name)[0]


@lower_getattr_generic(ModelType)
def _get_attribute(context: Any, builder: Any, kind: ModelType, value: Any, name: str) -> Any:
    returns, emit = kind.attribute(name)
    result = emit(Emit(context, builder), Arg(kind, value))
    context.nrt.incref(builder, returns, result)
    return result


@lower_constant(ModelType)
def _constant(context: Any, builder: Any, kind: ModelType, value: Any) -> Any:
    """A placeholder for a class or a function, which has no value at run time: its numba type identifies it."""
    return context.get_value_type(kind)(None)


def typing_rule(function: Any, rule: Callable[[Any], Any]) -> None:
    """Let a builtin or an operator take our types. `rule(types)` gives a signature, or None to leave it to numba."""
    infer_global(function)(type("Template", (AbstractTemplate,), {"generic": lambda _, args, keywords: rule(args)}))


def plain(kind: Any) -> Any:
    """A type without its literal value or the chance of None. A string stays literal, as it may name a field."""
    kind = kind.type if isinstance(kind, types.Optional) else kind
    return kind if isinstance(kind, types.StringLiteral) else types.unliteral(kind)


class Function(ModelType, types.Callable):
    """A function of ours. `plan(*types)` checks the arguments, and its emitter is called as `emit(g, *args)`.

    With a `receiver` it is a bound method, and the receiver is the first argument. If an optional argument is None,
    the tick fails, unless the plan has the attribute `takes_none`. With `takes_literals`, it is given the types as they
    are.
    """

    def __init__(self, name: str, plan: Callable[..., Emitter], receiver: Any = None) -> None:
        self.plan, self.receiver = plan, receiver
        self.members = () if receiver is None else (receiver,)
        super().__init__(name, plan, receiver)

    def ordered(self, args: list[Any], keywords: dict[str, Any]) -> list[Any]:
        """Arguments by position, with None for those left out."""
        try:
            bound = inspect.signature(self.plan).bind(*args, **keywords)
        except TypeError as error:
            names = list(inspect.signature(self.plan).parameters)[len(self.members) :]
            is_maker = self.name in ("ctx.spawn", "ctx.link", "ctx.emit")
            remedy = " Assign fields to what it returns." if is_maker and keywords else ""
            raise refusal(f"Wrong call of {self}({', '.join(names)}): {error}.{remedy}") from None
        bound.apply_defaults()
        return list(bound.args)

    def resolve(self, args: list[Any], keywords: dict[str, Any]) -> Emitter:
        try:
            kinds = self.ordered([*self.members, *args], keywords)
            return self.plan(*(kinds if hasattr(self.plan, "takes_literals") else [k and plain(k) for k in kinds]))
        except Refusal as error:
            raise refusal(str(error)) from None

    def invoke(self, g: Emit, callee: Arg, args: list[Arg], keywords: dict[str, Arg]) -> Arg:
        returns, emit = self.resolve([arg.type for arg in args], {name: arg.type for name, arg in keywords.items()})
        given = self.ordered([*g.parts(callee), *args], keywords)
        result = emit(g, *(given if hasattr(self.plan, "takes_none") else [arg and g.present(arg) for arg in given]))
        if returns == types.none:
            return Arg(returns, g.context.get_dummy_value())
        g.context.nrt.incref(g.builder, returns, result)
        return Arg(returns, result)

    def get_call_type(self, context: Any, args: Any, keywords: Any) -> Any:
        return signature(self.resolve(list(args), dict(keywords))[0], *args)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, sig: Any) -> Any:
        raise refusal(f"{self} can only be called directly, not by another library function.")


def method(receiver: ModelType, name: str, plan: Callable[..., Emitter]) -> Emitter:
    bound = Function(name, plan, receiver)
    return bound, lambda g, own: g.make(bound, own.value)


def is_whole(kind: Any) -> bool:
    return isinstance(kind, types.Integer | types.Boolean | types.IntEnumMember)


def is_number(kind: Any) -> bool:
    return is_whole(kind) or isinstance(kind, types.Float)


def as_number(g: Emit, arg: Arg, to: Any) -> Any:
    if isinstance(arg.type, types.IntEnumMember):
        arg = Arg(arg.type.dtype, arg.value)
    return g.cast(arg, to)
