"""Read one function of textual LLVM IR. What is not understood becomes an `unknown` instruction."""

import re
from dataclasses import dataclass, field

NAME = r'(?:"[^"]*"|[-\w.$]+)'
_TYPE = r"(?:i\d+|float|double|ptr)"
_VALUE = rf"(?:[%@]{NAME}|[-+\w.]+)"
# Flags promise things of active lanes only, so they are dropped; attributes say nothing that we need.
_NOISE = re.compile(
    r"\b(?:nuw|nsw|nusw|exact|disjoint|nneg|samesign|inbounds|tail|noundef|nonnull|signext|zeroext) "
    r"|\b(?:range|nofpclass|dereferenceable)\([^)]*\) |, align \d+|, ![\w.]+ !\d+| #\d+"
)
BINARY = ("add", "sub", "mul", "shl", "lshr", "ashr", "and", "or", "xor", "fadd", "fsub", "fmul", "fdiv", "frem")
DIVISIONS = ("sdiv", "udiv", "srem", "urem")
CASTS = ("trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp", "bitcast")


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


@dataclass(eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def phis(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.op == "phi"]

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
        return Instruction(
            op, "", found[1], [Operand(found[1], value) for value, _ in pairs], "", [b for _, b in pairs]
        )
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
