"""What the compiler takes from numba's private names and from LLVM's text. After an upgrade, these say what moved."""

import ast
import ctypes
import math
import re

import numba
import numpy as np
from numba.core import compiler, interpreter, ir, types, untyped_passes

from tests.conftest import ROOT
from tickfence import Archetype, Context, Vec2, f32, system
from tickfence.compiler import assemble
from tickfence.compiler.lanes import vectorise
from tickfence.compiler.toolchain import llvm_text, numba_internals
from tickfence.domains.clusters import Clusters
from tickfence.effects.compiled import CompileOptions
from tickfence.kernel import machine
from tickfence.model.signature import read_system
from tickfence.workers.systems.entry import BODY

TABLE = np.array([1.0, 2.0, 4.0])
ABSOLUTE = ctypes.CDLL(None).labs
ABSOLUTE.argtypes, ABSOLUTE.restype = [ctypes.c_long], ctypes.c_long


class Dot(Archetype):
    pos: Vec2
    n: int
    narrow: f32
    out: float


def linked(function, lanes=0):
    return assemble.linked(
        read_system("test", "act", system(function)), Dot, CompileOptions(Clusters(), (False, False), lanes=lanes), {}
    )


def test_no_other_file_uses_a_private_name_of_numba_or_a_pattern_on_llvms_text():
    ours = {"_schema", "_fields", "_dims", "_ends", "_with_ends"}
    for path in (ROOT / "tickfence" / "compiler").rglob("*.py"):
        text = path.read_text()
        private = {
            node.attr
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.Attribute)
            and re.match("_[a-z]", node.attr)
            and ast.unparse(node.value) not in ("self", "super()")
        }
        assert private <= ours or path.name == "numba_internals.py", path
        assert "\nimport re\n" not in text or path.name in ("llvm_text.py", "messages.py"), path


# numba


def test_numba_asks_before_it_folds_a_temporary_and_obeys_the_answer(monkeypatch):
    def copy(a):
        b = a + 1
        return b

    assert hasattr(interpreter.Interpreter, "_var_used_in_binop")
    (folded,) = numba_internals.definitions(compiler.run_frontend(copy), "b")
    monkeypatch.setattr(interpreter.Interpreter, "_var_used_in_binop", lambda self, name, value: True)
    (kept,) = numba_internals.definitions(compiler.run_frontend(copy), "b")
    assert folded.op == "binop"
    assert isinstance(kept, ir.Var)


def test_the_pass_that_we_replace_is_numbas_first():
    state = compiler.StateDict(func_ir=None, flags=compiler.Flags())
    assert compiler.DefaultPassBuilder.define_untyped_pipeline(state).passes[0][0] is untyped_passes.TranslateByteCode


def test_numba_sees_the_definitions_that_we_refresh():
    function = compiler.run_frontend(lambda a: a + 1)
    *_, last = function.blocks[0].find_insts(ir.Assign)
    last.value = ir.Const(7, last.loc)
    numba_internals.refresh_definitions(function)
    assert function.get_definition(last.target) is last.value


def test_a_constant_tells_numba_its_type():
    assert numba.typeof(numba_internals.Typed(types.int16)) == types.int16


def test_numbas_allocators_are_known_by_their_symbols():
    def act(me: Dot):
        me.out = np.zeros(me.n).sum()

    module, _ = linked(act)
    defined = {function.name for function in module.functions if not function.is_declaration}
    allocators = numba_internals.allocators(module)
    assert any("zeros" in name for name in allocators)
    assert not any("sum" in name for name in allocators)
    assert all(any(name.startswith(prefix) for name in defined) for prefix in numba_internals.SYMBOL_PREFIXES)
    assert "noinline" not in str(module)


def test_an_address_of_this_process_is_known_by_its_symbol():
    def module_of(function):
        (compiled,) = numba.njit("int64(int64)")(function).overloads.values()
        return machine.parse(numba_internals.library_text(compiled.library))

    assert numba_internals.holds_address(module_of(lambda n: ABSOLUTE(n)))
    assert not numba_internals.holds_address(module_of(lambda n: abs(n)))


# LLVM


def test_maths_and_casts_are_replaced_by_ours():
    def act(me: Dot):
        me.out = math.sin(me.out) + math.cos(me.out) + math.exp(me.out) + math.log(me.out)
        me.narrow = math.sin(me.narrow) + math.cos(me.narrow) + math.exp(me.narrow) + math.log(me.narrow)
        me.out = math.atan2(me.out, 3.0) + math.hypot(me.out, 3.0) + me.out**1.5 + math.log2(me.out) + math.erf(me.out)
        me.n = math.floor(me.out) + math.floor(me.narrow)

    module, _ = linked(act)
    (body,) = [function for function in module.functions if "3act" in function.name]
    ours = {f"tf.{name}.{single}" for name in ("sin", "cos", "exp", "log") for single in (True, False)}
    ours |= {f"tf.{name}.False" for name in ("atan2", "pow", "log2", "erf")}
    assert "tf.hypot.False" in {function.name for function in module.functions}  # numba calls it from a helper
    assert llvm_text.callees(body) >= {*ours, "llvm.fptosi.sat.i64.f32", "llvm.fptosi.sat.i64.f64"}
    assert "fptosi" not in {step.opcode for block in body.blocks for step in block.instructions}


def test_the_parser_reads_a_prepared_system_as_llvm_itself_does(monkeypatch):
    def act(me: Dot, ctx: Context):
        for other in ctx.neighbors(Dot, 2.0):
            me.out += math.sqrt(ctx.distance(me.pos, other.pos)) * TABLE[other.n % 3] - ctx.random()
            me.n += other.narrow > -me.narrow
        me.pos += Vec2(1, me.n >> 1)

    seen, prepare = [], vectorise.Widenable
    monkeypatch.setattr(vectorise, "Widenable", lambda *given: seen.append(prepare(*given)) or seen[0])
    _, part = linked(act, lanes=8)
    function = seen[0].module.get_function(BODY)
    theirs = [step for block in function.blocks for step in block.instructions if step.opcode != "unreachable"]
    ours = [step for block in llvm_text.parse(str(function)) for step in block.instructions if step.op != "unknown"]
    assert [step.op.replace("uito", "sito") for step in ours] == [s.opcode.replace("uito", "sito") for s in theirs]
    assert {"phi", "load", "getelementptr", "fcmp", "fneg", "call", "br"} <= {step.op for step in ours}
    assert not any(re.search("[gs]et_(own|local)", name) for name in llvm_text.callees(function))
    assert [loop.form for loop in part.loops] == ["lanes"]


def test_a_rewritten_module_means_what_was_asked():
    module = machine.parse(
        'declare i64 @"a b"(i64) nounwind\ndeclare void @kept()\n'
        'define i64 @f(i64 %x) nounwind {\nentry:\n  %y = tail call i64 @"a b"(i64 %x)\n  call void @kept()\n'
        "  ret i64 %y\n}"
    )
    before = llvm_text.definition(module.get_function("f"))
    after = llvm_text.with_calls_replaced(before, lambda name, y, x: f"  {y} = add {x}, 1" if name == "a b" else None)
    after = llvm_text.with_lines_around(after, ["  %first = mul i64 %x, 2"], ["  %last = sub i64 %y, 3"])
    result = machine.parse(llvm_text.with_attributes(str(module).replace(before, after), {"a b": "noreturn"}))
    (block,) = result.get_function("f").blocks
    assert [step.opcode for step in block.instructions] == ["mul", "add", "call", "sub", "ret"]
    assert list(result.get_function("a b").attributes) == [b"noreturn"]
    assert not list(result.get_function("kept").attributes)
