"""A *script*: what the coordinator does in a tick, as a list of *actions* that one native loop goes through.

An action is a call of a kernel, a Python function, or a kernel that says whether a Python function is needed. The loop
returns to Python only for those functions.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from tickfence.kernel import Ptr, Struct, kernel, struct
from tickfence.kernel.calling import address, code_address, direct
from tickfence.kernel.ops import call_address, copy_bytes, zero_bytes
from tickfence.shm_layout.linux import now_ns
from tickfence.shm_layout.shared_world import SharedWorld

Action = Callable[[], object]
_MOST_ARGUMENTS = 6


@dataclass(frozen=True, eq=False)
class Native:
    """A loaded kernel with its arguments: integers, or structs and arrays, which it keeps alive."""

    function: Any
    arguments: tuple[Any, ...]
    then: Action | None = None  # is called if the kernel gives `when`
    when: bool = True
    skips: int = 0  # the actions after it of which `then` takes the place

    def __call__(self) -> None:
        result = self.function(*map(address, self.arguments))
        if self.then and (result & 1) == self.when:
            self.then()


def native(function: Any, *arguments: Any, then: Action | None = None, when: bool = True) -> Native:
    """`function` is a kernel with no constants, or one that is loaded."""
    return Native(direct(function) if hasattr(function, "loaded") else function, arguments, then, when)


def unless(test: Native, usual: Sequence[Action], otherwise: Action) -> list[Action]:
    """Take some actions, or if a kernel gives True, a Python function in their place."""
    return [Native(test.function, test.arguments, otherwise, skips=len(usual)), *usual]


def word_of(record: Any, name: str) -> Any:
    """A field of a struct, as an argument."""
    return ctypes.c_int64.from_buffer(record, getattr(type(record), name).offset)


@kernel
def _always() -> bool:
    return True


@kernel
def is_above(word: Ptr[int], limit: Ptr[int]) -> bool:
    return word[0] > limit[0]


@kernel
def is_set(word: Ptr[int]) -> bool:
    return word[0] != 0


@kernel
def set_word(word: Ptr[int], value: int) -> None:
    word[0] = value


@kernel
def increment(word: Ptr[int]) -> None:
    word[0] += 1


@kernel
def zero_words(words: Ptr[int], count: int) -> None:
    zero_bytes(words, 8 * count)


@kernel
def copy_words(to: Ptr[int], source: Ptr[int], count: int) -> None:
    copy_bytes(to, source, 8 * count)


@kernel
def _has_changed(words: Ptr[Ptr[int]], seen: Ptr[int], count: int) -> bool:
    differs = False
    for index in range(count):
        differs |= words[index][0] != seen[index]
    return differs


def on_change(words: Sequence[Any], action: Action, is_done: Callable[[], bool] = lambda: True) -> Native:
    """Take an action at first, whenever one of some counts is not as it left them, and then until it `is_done`."""
    addresses, seen = ((ctypes.c_int64 * len(words))(*each) for each in (map(address, words), [-1] * len(words)))

    def follow() -> None:
        action()
        seen[:] = [word.value if is_done() else -1 for word in words]

    return native(_has_changed, addresses, seen, len(words), then=follow)


@struct
class _Call(Struct):
    function: int
    arguments: Annotated[Ptr[int], _MOST_ARGUMENTS]
    asks: int  # 1 if its result counts
    usual: int  # the result that needs no Python


@struct
class Progress(Struct):
    at: int  # the next action
    ticks_left: int
    tick: int  # the number of the running tick
    began_ns: int  # of that tick, or of the last
    attempt_ns: int  # when its present attempt began
    ended_ns: int  # of the last tick
    until_ns: int  # after which no further tick begins


@kernel
def _follow(calls: Ptr[_Call], count: int, progress: Progress, shared: SharedWorld) -> int:
    """Give the number, from 1, of an action that needs Python; or 0 when the ticks are done, or the time is up."""
    while True:
        while progress.at < count:
            call, progress.at = calls[progress.at], progress.at + 1
            a = call.arguments
            if (call_address(call.function, a[0], a[1], a[2], a[3], a[4], a[5]) ^ call.usual) & call.asks:
                return progress.at
        progress.ticks_left, progress.ended_ns = progress.ticks_left - 1, now_ns()
        if not progress.ticks_left or progress.ended_ns > progress.until_ns:
            return 0
        progress.at, progress.tick = 0, shared.tick
        progress.began_ns, progress.attempt_ns = progress.ended_ns, progress.ended_ns
    return 0


class Script:
    def __init__(self, actions: Sequence[Action], progress: Progress, shared: SharedWorld) -> None:
        self._actions = [each if isinstance(each, Native) else native(_always, then=each) for each in actions]
        self._calls = calls = (_Call * len(actions))()
        for call, action in zip(calls, self._actions, strict=True):
            call.function = code_address(action.function)
            call.arguments[: len(action.arguments)] = [*map(address, action.arguments)]
            call.asks, call.usual = bool(action.then), not action.when
        self._follow, self._arguments = (
            direct(_follow),
            (address(calls), len(calls), address(progress), address(shared)),
        )
        self._progress = progress

    def follow(self, after_python: Action) -> None:
        """Go on from where the progress stands."""
        while number := self._follow(*self._arguments):
            action: Any = self._actions[number - 1]
            action.then()
            self._progress.at += action.skips
            after_python()
