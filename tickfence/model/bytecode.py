"""A model's bytecode. A sweep loads one model thousands of times, so it is compiled and taken apart only once."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType


@functools.lru_cache(maxsize=64)
def compiled(source: bytes, file: str) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


@functools.lru_cache(maxsize=512)
def instructions_of(code: CodeType) -> tuple[dis.Instruction, ...]:
    return tuple(dis.get_instructions(code))


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)
