"""Unroll a loop over a tuple whose items have no one type, such as `((Home, 3.0), (School, 0.6))`, in untyped IR."""

import copy
from typing import Any

from numba.core import analysis, ir, ir_utils

from tickfence.model.declare import Archetype
from tickfence.model.events import Event
from tickfence.model.signature import is_kind
from ...source.fingerprint import helper_of
from ...toolchain.numba_internals import parts_of, refresh_definitions
from ..passes import assignments, constant, definition
from ..updates import sources_of
from ..uses import uses_of
from .flow import Code, rewriting

_LONGEST = 32


def _items(function: Any, node: Any) -> list[Any] | None:
    """The items of a tuple or a list that is written out, or is a constant: each a variable or a value."""
    if isinstance(node, ir.Var):
        node = definition(function, node)
        if (op := getattr(node, "op", "")) == "build_tuple" or (op == "build_list" and _is_only_read(function, node)):
            return node.items
        if op == "call" and constant(function, node.func) is enumerate and len(node.args) == 1 and not node.kws:
            return list(enumerate(_items(function, node.args[0]) or ()))
        node = node.value if isinstance(node, ir.Const) else constant(function, node)
    return list(node) if type(node) in (tuple, list) else None


def _is_only_read(function: Any, written: Any) -> bool:
    found = uses_of(function, written)
    return found is not None and all(getattr(getattr(use, "value", None), "op", "") == "getiter" for use in found[1])


def _pin_items(function: Any, whole: Any) -> None:
    """Have a tuple hold copies of its variables, which the loop may assign to."""
    node = definition(function, whole)
    if (op := getattr(node, "op", "")) in ("build_tuple", "build_list"):
        statement = next(each for each in assignments(function) if each.value is node)
        with rewriting(function, statement) as code:
            node.items = [*map(code.assign, node.items)]
            code.append(statement)
    elif op == "call":
        _pin_items(function, node.args[0])


def _is_fixed_when_compiling(function: Any, item: Any) -> bool:
    """Whether an item is, or holds, something that has a type to itself: a class, a helper or a field's name."""
    if (parts := _items(function, item)) is not None:
        return any(_is_fixed_when_compiling(function, part) for part in parts)
    if isinstance(item, ir.Var):
        item = node.value if isinstance(node := definition(function, item), ir.Const) else constant(function, item)
    return is_kind(item, Archetype) or is_kind(item, Event) or isinstance(item, str) or bool(helper_of(item))


def _copied(node: Any) -> Any:
    """A copy of some IR, which shares the values of its constants."""
    if isinstance(node, ir.Var | ir.Const | ir.Global | ir.FreeVar | ir.Arg):
        return node if isinstance(node, ir.Var) else copy.copy(node)
    if isinstance(node, ir.Expr):
        return ir.Expr(node.op, node.loc, **{name: _copied(part) for name, part in parts_of(node).items()})
    if isinstance(node, ir.Stmt):
        twin = copy.copy(node)
        vars(twin).update({name: _copied(value) for name, value in vars(node).items()})
        return twin
    return type(node)(map(_copied, node)) if type(node) in (list, tuple) else node


class _Loop:
    def __init__(self, function: Any, header: int, body: set[int], step: Any, whole: Any) -> None:
        self._function, self._header, self._step, self._whole = function, header, step, whole
        self._branch, self._body = function.blocks[header].terminator, body

    def _own_variables(self) -> set[str]:
        """Those that no other block names, and whose values no iteration leaves to the next."""
        blocks = self._function.blocks
        uses = analysis.compute_use_defs(blocks)
        live = analysis.compute_live_map(analysis.compute_cfg_from_blocks(blocks), blocks, uses.usemap, uses.defmap)
        entered = {after for at in self._body for after in blocks[at].terminator.get_targets()} - self._body
        return (
            set()
            .union(*(uses.defmap[at] for at in self._body))
            .difference(*(live[at] for at in (self._header, *entered)))
        )

    def _item(self, code: Code, item: Any) -> Any:
        """A variable for an item. Its parts are written out again, so that each is known as a constant."""
        if isinstance(item, ir.Var) and not isinstance(definition(self._function, item), ir.Const):
            return item
        value = definition(self._function, item).value if isinstance(item, ir.Var) else item
        if type(value) in (tuple, list):
            return code.assign(ir.Expr.build_tuple([self._item(code, part) for part in value], code.loc))
        return code.constant(value) if isinstance(value, str) else code.assign(ir.Global("item", value, code.loc))

    def _iteration(self, code: Code, item: Any, own: set[str], following: int) -> None:
        blocks, given = self._function.blocks, self._item(code, item)
        labels = {old: code.new_label() for old in sorted(self._body)}
        code.jump(labels[self._header], then=following)
        onward = labels | {self._header: following}
        for old, new in labels.items():
            blocks[new].body = _copied(blocks[old].body)
            for name in ("target", "truebr", "falsebr") if blocks[new].terminator.get_targets() else ():
                if (target := getattr(blocks[new].terminator, name, None)) in onward:
                    setattr(blocks[new].terminator, name, onward[target])
        start, pair = blocks[labels[self._header]], self._step.target.name
        for statement in start.find_insts(ir.Assign):
            if getattr(statement.value, "op", "") in ("iternext", "pair_first", "pair_second"):
                statement.value = given if statement.value.op == "pair_first" else ir.Const(None, statement.loc)
        assert pair in own
        start.body[-1] = ir.Jump(start.terminator.truebr, start.terminator.loc)
        names = {name: code.variable() for name in sorted(own)}
        ir_utils.replace_vars({label: blocks[label] for label in labels.values()}, names)

    def unroll(self, items: list[Any]) -> None:
        blocks, own = self._function.blocks, self._own_variables()
        code = Code(self._function, -1, self._step.loc)
        code.label = first = code.new_label()
        for item in items:
            self._iteration(code, item, own, code.new_label())
        kept = [s for s in blocks[self._header].body[:-1] if isinstance(s.value, ir.Var) and s.target.name not in own]
        for statement in kept:  # what the loop leaves on Python's stack
            code.constant(None, statement.target)
        code.jump(self._branch.falsebr)
        for label in self._body - {self._header}:
            del blocks[label]
        blocks[self._header].body = [ir.Jump(first, self._step.loc)]
        self._whole.value = ir.Const(None, self._whole.loc)


def unroll_mixed(function: Any) -> bool:
    """Unroll one such loop, if any is left."""
    graph = analysis.compute_cfg_from_blocks(function.blocks)
    begun = {id(s.value): s for block in function.blocks.values() for s in block.find_insts(ir.Assign)}
    for header, block in function.blocks.items():
        for step in (s for s in block.find_insts(ir.Assign) if getattr(s.value, "op", "") == "iternext"):
            (begin, *others) = sources_of(function, step.value.value)
            items = _items(function, begin.value) if getattr(begin, "op", "") == "getiter" and not others else None
            if items and len(items) <= _LONGEST and any(_is_fixed_when_compiling(function, item) for item in items):
                _pin_items(function, begin.value)
                items, source = _items(function, begin.value) or [], definition(function, begin.value)
                first, after = block.terminator.truebr, graph.dominators()
                body = {header, *(label for label, above in after.items() if first in above)}
                _Loop(function, header, body, step, begun[id(begin)]).unroll(items)
                if getattr(source, "op", "") == "call":
                    next(each for each in assignments(function) if each.value is source).value = ir.Const(
                        None, source.loc
                    )
                refresh_definitions(function)
                return True
    return False
