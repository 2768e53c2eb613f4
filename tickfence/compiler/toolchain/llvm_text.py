"""Every pattern that reads or rewrites LLVM's text. `tests/compiler/test_reliances.py` fails if one stops matching.

An instruction that `parse` does not understand becomes `unknown`, and lanes that reach it retire to the scalar form.
"""

import re
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tickfence.workers.maths.transcendental import ROUTINES

NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TYPE = r"(?:i\d+|float|double|ptr)"
_VALUE = rf"(?:[%@]{NAME}|[-+\w.]+)"
# Flags promise things of active lanes only, so they are dropped; attributes say nothing that we need.
_NOISE = re.compile(
    r"\b(?:nuw|nsw|nusw|exact|disjoint|nneg|samesign|inbounds|tail|noundef|nonnull|signext|zeroext) "
    r"|\b(?:range|nofpclass|dereferenceable)\([^)]*\) |, align \d+|, ![\w.]+ !\d+| #\d+"
)
_FLOAT_TO_INT = re.compile(r"fptosi (float|double) (\S+) to i64")
_NAMES = "|".join(ROUTINES)
_MATHS = re.compile(rf'@"?(?:llvm\.({_NAMES})\.f(32|64)|(?:numba_)?({_NAMES})(f?)(?:_fixed)?)"?\(')
ELEMENTWISE = re.compile(
    r"llvm\.(sqrt|fma|fabs|floor|ceil|trunc|rint|nearbyint|round|roundeven|copysign|minimum|maximum|[su]min|[su]max|abs"
    r"|ctpop|ctlz|cttz|fsh[lr]|bswap|[su](add|sub)\.sat|fpto[su]i\.sat)\."
)
IGNORED = ("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias")
SUFFIXES = {"float": "f32", "double": "f64", "ptr": "p0"}  # of an intrinsic's name, by the type that it takes
_FLOATS = {"float": "f4", "double": "f8"}
BINARY = ("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "fadd", "fsub", "fmul", "fdiv", "frem")
DIVISIONS = ("sdiv", "udiv", "srem", "urem")
CASTS = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "bitcast", "inttoptr")


@dataclass(frozen=True)
class Operand:
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"

    @property
    def is_local(self) -> bool:
        return self.value.startswith("%")


@dataclass
class Instruction:
    op: str
    name: str = ""
    type: str = "void"
    operands: list[Operand] = field(default_factory=list)
    detail: str = ""  # a predicate, a callee, or the element type of an address
    labels: list[str] = field(default_factory=list)

    @property
    def is_function_of_numbers(self) -> bool:
        """Whether it is a call that takes and gives only numbers, as those to LLVM's and the C library's maths do."""
        return self.op == "call" and self.type not in ("void", "ptr") and all(o.type != "ptr" for o in self.operands)

    @property
    def incoming(self) -> list[tuple[Operand, str]]:
        """A phi's values, each with the label of the block that it comes from."""
        return list(zip(self.operands, self.labels, strict=True))


@dataclass(eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def phis(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.op == "phi"]

    @property
    def body(self) -> list[Instruction]:
        """All but the phis and the terminator."""
        return [instruction for instruction in self.instructions[:-1] if instruction.op != "phi"]

    @property
    def last(self) -> Instruction:
        return self.instructions[-1]


def _operands(text: str) -> list[Operand] | None:
    found = [re.fullmatch(rf"({_TYPE}) ({_VALUE})", part) for part in text.split(", ") if part]
    return [Operand(*match.groups()) for match in found if match] if all(found) else None


def _instruction(text: str) -> Instruction:
    op, _, rest = text.partition(" ")
    if op in (*BINARY, *DIVISIONS, "icmp", "fcmp"):
        if found := re.fullmatch(rf"(?:([a-z]{{2,3}}) )?({_TYPE}) ({_VALUE}), ({_VALUE})", rest):
            sides = [Operand(found[2], found[3]), Operand(found[2], found[4])]
            if bool(found[1]) == op.endswith("cmp"):
                return Instruction(op, "", "i1" if found[1] else found[2], sides, found[1] or "")
    elif op in CASTS and (found := re.fullmatch(rf"({_TYPE}) ({_VALUE}) to ({_TYPE})", rest)):
        return Instruction(op, "", found[3], [Operand(found[1], found[2])])
    elif op in ("select", "freeze", "fneg", "ret") and (operands := _operands(rest)):
        return Instruction(op, "", operands[-1].type, operands)
    elif op == "phi" and (found := re.fullmatch(rf"({_TYPE})((?: \[ {_VALUE}, %{NAME} \],?)+)", rest)):
        pairs = re.findall(rf"\[ ({_VALUE}), %({NAME}) \]", found[2])
        incoming = [Operand(found[1], value) for value, _ in pairs]
        return Instruction(op, "", found[1], incoming, labels=[label for _, label in pairs])
    elif op == "br":
        condition = re.match(rf"i1 ({_VALUE}),", rest)
        operands = [Operand("i1", condition[1])] if condition else []
        return Instruction(op, operands=operands, labels=re.findall(rf"label %({NAME})", rest))
    elif op in ("load", "getelementptr") and (found := re.fullmatch(r"(.+?), (ptr .*)", rest)):
        if (operands := _operands(found[2])) and (op != "load" or re.fullmatch(_TYPE, found[1])):
            return Instruction(op, "", found[1] if op == "load" else "ptr", operands, found[1])
    elif op == "call" and (found := re.search(rf"@({NAME})\((.*)\)$", rest)):
        returns, operands = rest[: found.start()].strip(), _operands(found[2])
        known = operands is not None and re.fullmatch(f"{_TYPE}|void", returns)
        return Instruction(op if known else "unknown", "", returns, operands or [], found[1].strip('"'))
    return Instruction("unknown")


def parse(function: str) -> list[Block]:
    """The blocks of a function whose values all have names, entry first."""
    blocks: list[Block] = []
    for line in function.splitlines():
        if label := re.match(rf"({NAME}):", line):
            blocks.append(Block(label[1]))
        elif line.startswith("  "):
            named = re.match(rf"  (%{NAME}) = ", line)
            # For a number that is not negative the signed conversion is the same, and has a vector instruction.
            text = line[named.end() if named else 2 :].replace("uitofp nneg", "sitofp")
            instruction = _instruction(_NOISE.sub("", text))
            instruction.name = named[1] if named else ""
            blocks[-1].instructions.append(instruction)
    return blocks


def number_in(operand: Operand) -> float | None:
    """The value of a constant. A float of either width is written as a decimal, or as the bits of a double."""
    text = {"true": "1", "false": "0"}.get(operand.value, operand.value)
    if re.fullmatch(r"0x[0-9A-F]{1,16}", text):
        return struct.unpack(">d", int(text, 16).to_bytes(8))[0]
    if re.fullmatch(r"-?\d+(\.\d+(e[-+]\d+)?)?", text):
        return int(text) if operand.type.startswith("i") else float(np.dtype(_FLOATS[operand.type]).type(text))
    return None


def callees(function: Any) -> set[str]:
    return set(re.findall(r"call [^@\n]*@\"?([\w.$]+)", str(function)))


# Rewriting


def definition(function: Any) -> str:
    """A function's text as it stands in its module's."""
    text = str(function)
    return text[text.index("define ") :].strip()


def with_calls_replaced(text: str, replace: Callable[[str, str, str], str | None]) -> str:
    """Rewrite calls. `replace(callee, result, arguments)` gives the lines for one, or None to keep it."""
    pattern = rf"(?m)^  (?:(%{NAME}) = )?(?:tail )?call \w+ @({NAME})\((.*)\).*$"
    return re.sub(pattern, lambda call: replace(call[2].strip('"'), call[1], call[3]) or call[0], text)


def with_lines_around(function: str, start: list[str], end: list[str]) -> str:
    """Add lines before a function's first instruction, and before its one `ret` if it has any."""
    lines = function.splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("  "))
    last = next((index for index, line in enumerate(lines) if line.startswith("  ret ")), None)
    if last is not None:
        lines[last:last] = end
    return "\n".join([*lines[:first], *start, *lines[first:]])


def with_attributes(text: str, attributes: Mapping[str, str]) -> str:
    """Replace the attributes of the declared functions that are named."""

    def replace(found: re.Match[str]) -> str:
        wanted = attributes.get(found[2].strip('"'))
        return f"{found[1]} {wanted}" if wanted else found[0]

    return re.sub(rf"(?m)^(declare .*@({NAME})\(.*\)).*$", replace, text)


def without_noinline(text: str) -> str:
    return re.sub(r"\bnoinline\b", "nounwind", text)


def without_loop_hints(text: str) -> str:
    return re.sub(r", !llvm\.loop !\d+", "", text)


def with_saturating_casts(text: str) -> str:
    """Make float-to-int casts saturate. `fptosi` is undefined for NaN or a huge float, so lanes could differ."""
    return _FLOAT_TO_INT.sub(lambda m: f"call i64 @llvm.fptosi.sat.i64.{SUFFIXES[m[1]]}({m[1]} {m[2]})", text)


def with_maths_renamed(text: str, rename: Callable[[str, bool], str]) -> str:
    """Call `rename(name, is_float32)` in place of LLVM's or the C library's functions that we have."""
    return _MATHS.sub(lambda m: f'@"{rename(m[1] or m[3], m[2] == "32" or m[4] == "f")}"(', text)


def vector_intrinsic(name: str, width: int) -> str:
    """The name of an intrinsic's vector form: `llvm.sqrt.v8f32` for `llvm.sqrt.f32`."""
    return re.sub(r"\.([if]\d+)", rf".v{width}\1", name)
