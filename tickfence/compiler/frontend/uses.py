"""Follow a value through numba's IR in SSA form, to the statements that use it."""

import operator
from typing import Any

from numba.core import ir

from .passes import assignments, constant, definition

_TESTS_OF_ZERO = {operator.eq: 0, operator.ne: 0, operator.gt: 0, operator.le: 0, operator.lt: 1, operator.ge: 1}


def _passed_on(statement: Any) -> list[Any]:
    """What a copy or a phi may assign."""
    value: Any = statement.value if isinstance(statement, ir.Assign) else None
    return [value] if isinstance(value, ir.Var) else value.incoming_values if getattr(value, "op", "") == "phi" else []


def uses_of(function: Any, source: Any) -> tuple[set[str], list[Any]] | None:
    """The variables that hold an expression's value, and the statements that use it. None if any may hold another."""
    statements = [statement for block in function.blocks.values() for statement in block.body]
    names, uses, copies = (
        [next(s.target.name for s in assignments(function) if s.value is source)],
        list[Any](),
        list[Any](),
    )
    for name in names:  # the list grows
        for statement in statements:
            target = statement.target if isinstance(statement, ir.Assign) else None
            if any(each.name == name and each is not target for each in statement.list_vars()):
                (copies if _passed_on(statement) else uses).append(statement)
        names += {copy.target.name: None for copy in copies if copy.target.name not in names}
    made = [each for each in assignments(function) if each.target.name in names and each.value is not source]
    is_alone = all(_passed_on(each) and all(getattr(v, "name", "") in names for v in _passed_on(each)) for each in made)
    return ({*names}, uses) if is_alone else None


def builtin_in(function: Any, statement: Any) -> Any:
    """The function or the operator of one operand that a statement applies, if that is what it does."""
    value: Any = getattr(statement, "value", None)
    op = getattr(value, "op", "") if isinstance(statement, ir.Assign) else ""
    return value.fn if op == "unary" else constant(function, value.func) if op == "call" else None


def is_only_tested(function: Any, count: Any) -> bool:
    """Whether all that is asked of a count is whether it is 0."""

    def is_test(use: Any) -> bool:
        if not (isinstance(use, ir.Assign) and getattr(use.value, "op", "") == "binop"):
            return builtin_in(function, use) in (bool, operator.not_)
        limit = definition(function, use.value.rhs)
        return isinstance(limit, ir.Const) and limit.value == _TESTS_OF_ZERO.get(use.value.fn, -1) != -1

    found = uses_of(function, count)
    return found is not None and all(map(is_test, found[1]))
