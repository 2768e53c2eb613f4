"""Turn numba's errors into one cause at one line of the user's code."""

import dis
import re
from collections.abc import Callable
from typing import Any

from numba.core.errors import UnsupportedBytecodeError

from tickfence.errors import ModelError
from tickfence.model.rules import NO_ORDER
from tickfence.model.source.bytecode import instructions_of
from tickfence.model.source.places import Place, is_library, is_ours
from ..types.build import REFUSAL_MARKS, current

_SUBSET = "A system is compiled by numba: numbers, vectors, tuples, arrays, most of `math`, loops and plain helpers."
WRITES_CONSTANT = "An array from outside is a constant here. Keep what changes in a field."
_IN_DEBUG_MODE = "works only in debug mode: run with --debug, or debug=True."
_NO_SET = "A set comprehension does not compile. Write set([...])."
_REWORDINGS = (
    (r"Unknown attribute 'add' of type \w*iter", _NO_SET),
    (
        r"Cannot unify (?=.*\.where).+? and .+? for ",
        "A query is filtered on one path only, or otherwise on each. Filter it once, as in "
        "`.where(lambda other: not picky or other.is_open)`.",
    ),
    (r"NameError: name '(\w+)' is not defined", "The name '{}' is not defined. Define or import it."),
    (r"Untyped global name 'breakpoint'", f"`breakpoint()` {_IN_DEBUG_MODE}"),
    (
        r"format spec in f-strings|opcode \((?:FORMAT_WITH_SPEC|CONVERT_VALUE)",
        f"Give `print` each value as an argument. An f-string {_IN_DEBUG_MODE}",
    ),
    (
        r"Untyped global name '(\w+)'.*?<class '(?:[^']*\.)?(\w+)'>",
        "'{}' is a {}, which compiled code cannot use. Make it a number, a tuple, a numpy array or a parameter.",
    ),
    (
        r"Cannot unify (.+?) and (.+?) for '(\w+)",
        "'{2}' is {0} on one path and {1} on another. Give it one type, or use two names.",
    ),
    (
        r"yield in a closure|unsupported opcode \(YIELD",
        "A generator expression must stand directly in sum, min, max, any, all, next, list or sorted. "
        "Use a loop, or [...].",
    ),
    (r"use of cell variable", "A lambda or a generator uses a variable that has no value yet. Give it one first."),
    (r"Cannot capture the non-constant", "Only min, max and sorted take a lambda that reads variables. Use a loop."),
    (r">>> [lg][te]\((?:\w*Tuple\(.*?)?\b(?!Vec|Literal|\w*Tuple|Optional)[A-Z]", NO_ORDER),
    (r">>> (?:[lg][te]|abs)\(Vec", "A vector has no order and no `abs`. Use its `.length()`."),
    (r">>> bool\((\w+)\)(?<!Vec\d\))", "`{0}` has no truth. If it is a method, call it: `{0}()`."),
    (r"opcode \(IMPORT_", "A system or a helper cannot import. Move the import to the top of the file."),
    (r"opcode \(STORE_GLOBAL", "A global is a constant in compiled code. Keep what changes in a field or a total."),
    (r">>> \w*setitem\((?:unaligned )?readonly", WRITES_CONSTANT),
    (r">>> \w*getitem\(Vec\d", "A vector has no index. Use `.x`, `.y` and `.z`, or `x, y = v`."),
    (r">>> \w*getitem\(Tuple", "A tuple with an index that varies must hold one type: write 1.0 for 1."),
    (r">>> \w+\((Vec\d), \w*Tuple", "A tuple is not a vector. Write {}(...)."),
    (
        r">>> \w*getitem\([\w ]+\(\w+\), ",
        "A query has no index. Loop over it, or write next((x for x in query), None).",
    ),
    (r">>> \w*getitem\(.*array.*, float", "An index must be a whole number. Wrap it in int()."),
    (r">>> i?mod\(Vec", "A vector has no `%`. A Grid with wrap=True wraps positions by itself."),
    (r">>> (?:clip)\((?:float|int)", "np.clip takes only arrays here. Write min(max(x, lo), hi)."),
    (r">>> norm\(Vec", "A vector is not an array. Use its `.length()`."),
    (r">>> mean\(list", "np.mean takes an array here. Write sum(items) / len(items)."),
    (r">>> (std|var|median)\(list", "np.{} takes an array here. Wrap the list in np.array(), or sum in a loop."),
    (r">>> (?:eq|ne)\(.*Enum<", "A field cannot equal a member of a plain Enum. Derive it from IntEnum."),
    (
        r"attribute '(value|name)' of type (?:int64|Literal\[int)",
        "In a system an enum is its number, with no .{}.",
    ),
    (r"exception_match\(", "Compiled code cannot tell exceptions apart. Test first, or write `except Exception:`."),
    (
        r"DictType\[undefined",
        "An empty dict has no type yet. Give it a first item, or count in a list such as [0] * 4.",
    ),
    (
        r"Unknown attribute '(?:append|extend|insert|pop)' of type \w*Tuple",
        "A list from outside is a constant here. Keep what changes in a field or a total.",
    ),
    (r"Cannot unify (.+?) and (.+?) for '\$", "A value is {} on one path and {} on another. Give it one type."),
    (r"OverloadSelector.*\((\w+)\(", "It uses a {} that compiled code cannot hold. Make it a tuple or a numpy array."),
    (r"Can't unify return type from the following types: (.*)", "It returns different types: {}. Return one."),
    (r"found for signature:\s+>>> (.*)", "There is no such operation as {}. Check the types of its arguments."),
    (r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", "Compiled code has no {1}.{0}. " + _SUBSET),
    (
        r"Unknown attribute '(\w+)' of type (Tuple\(.*)",
        "A {1} has no attribute '{0}'. Unpack it, as in `for other, distance in ctx.ray(...)`.",
    ),
    (r"Unknown attribute '(\w+)' of type (.*)", "A {1} has no attribute '{0}'. Check its name and the value's type."),
)
_TYPE_NAMES = (
    (r"Literal\[(\w+)\]\(.*?\)", r"\1"),
    (r"OptionalType\((\w+)\)", r"\1 or None"),
    (r"<iv=.*?>", ""),
    (r"unicode_type", "str"),
    (r"\b([Aa]) int", r"\1n int"),
)


def _cause(text: str) -> str:
    if ours := re.search("(.*?)".join(REFUSAL_MARKS), text, re.DOTALL):
        return _NO_SET if re.match("loop over .* has no attribute 'add'", ours[1]) else ours[1]
    for pattern, wording in _REWORDINGS:
        if found := re.search(pattern, text):
            return wording.format(*found.groups())
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    return f"{(lines or ['numba refuses it'])[0].partition('. Raised from')[0].rstrip('.: ')}. {_SUBSET}"


def _in_python_terms(text: str) -> str:
    for pattern, wording in _TYPE_NAMES:
        text = re.sub(pattern, wording, text)
    return text


def _is_culprit(step: dis.Instruction, text: str) -> bool:
    return f"opcode ({step.opname})" in text or ("f-strings" in text and step.opname.startswith("FORMAT_"))


def place_of_refused(error: Exception, function: Callable[..., Any]) -> Place:
    """The line to blame for a mistake for which numba gives no line, or that of the `def`."""
    for step in instructions_of(function.__code__):
        if _is_culprit(step, str(error)) and step.positions and step.positions.lineno:
            return Place(function.__code__.co_filename, step.positions.lineno)
    return Place.of(function)


def explain(error: Exception, fallback: Place) -> ModelError:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    loc = getattr(error, "loc", None)
    places = [Place(loc.filename, loc.line)] if loc and loc.line else []
    places += [Place(file, int(line)) for file, line in re.findall(r'File "(.+?)", line (\d+)', text)]
    places = [] if isinstance(error, UnsupportedBytecodeError) else places
    places = [place for place in places if place.line]
    theirs = [at for at in places if at.file == fallback.file or not (is_ours(at.file) or is_library(at.file))]
    return current.get().error(_in_python_terms(_cause(text)), next(iter(theirs), fallback))
