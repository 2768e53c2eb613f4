"""A calendar queue before the heap, which then holds only a day's times. A few times need none, and skip it."""

from collections.abc import Iterator
from typing import Annotated

from tickfence.kernel import Ptr, Struct, i32, inline, kernel, struct
from tickfence.kernel.kinds import size_of
from tickfence.kernel.ops import bit_length, bits, load, lowest_bit, reinterpret, view, zero_bytes
from tickfence.shm_layout.basics import room_for
from tickfence.shm_layout.heap import heap_of
from tickfence.shm_layout.structs import Pair
from tickfence.shm_layout.turns import Calendar, Window
from .heap import push

_FEW, _A_DAY, _A_PAGE, _FEWEST_DAYS, _MOST_DAYS = 24, 16, 15, 256, 1 << 16


@struct
class Page(Struct):
    """Some of one day's entries, each the bits of a time and a `turn_of`."""

    count: int
    next: int
    entries: Annotated[Ptr[Pair], _A_PAGE]


@inline
def begin_year(calendar: Calendar, start: float, end: float) -> None:
    """Cut a tick into days, each of which would have held a few of the last tick's times."""
    days = min(max(1 << bit_length(calendar.postponed // _A_DAY), _FEWEST_DAYS), _MOST_DAYS)
    if calendar.filed or days > calendar.days:
        zero_bytes(room_for(calendar.firsts, 4 * (days + 32), i32), 4 * (days + 32))
    calendar.days, calendar.start, calendar.days_per_time = days, start, min((days - 1) / (end - start), 1e300)
    calendar.top, calendar.free, calendar.filed, calendar.today, calendar.postponed = 0, 0, 0, 0, 0


@inline
def _day_of(calendar: Calendar, time: float) -> int:
    return int((time - calendar.start) * calendar.days_per_time)


@inline
def _firsts(calendar: Calendar) -> Ptr[i32]:
    return view(calendar.firsts.data, i32)


@inline
def _pages(calendar: Calendar) -> Ptr[Page]:
    return view(calendar.pages.data, Page)


@inline
def _add_page(calendar: Calendar, day: int) -> None:
    pages, number = room_for(calendar.pages, size_of(Page) * (calendar.top + 2), Page), calendar.free
    if number:
        calendar.free = pages[number].next
    else:
        number, calendar.top = calendar.top + 1, calendar.top + 1
    pages[number].count, pages[number].next, _firsts(calendar)[day] = 0, _firsts(calendar)[day], number


@kernel
def postpone(window: Window, time: float, turn: int) -> None:
    calendar = window.calendar
    day, calendar.postponed = _day_of(calendar, time), calendar.postponed + 1
    if window.waiting + calendar.filed < _FEW or day <= calendar.today:
        push(window, reinterpret(time, int), turn)
        return
    if not _firsts(calendar)[day] or _pages(calendar)[_firsts(calendar)[day]].count == _A_PAGE:
        _add_page(calendar, day)
    page = _pages(calendar)[_firsts(calendar)[day]]
    page.entries[page.count].key, page.entries[page.count].value = reinterpret(time, int), turn
    page.count, calendar.filed = page.count + 1, calendar.filed + 1


@inline
def has_earlier(window: Window) -> bool:
    """Whether a filed time may come before the first in the heap."""
    calendar = window.calendar
    if not (calendar.filed and window.waiting):
        return calendar.filed != 0
    return _day_of(calendar, reinterpret(heap_of(window)[0].key, float)) > calendar.today


@inline
def next_day(calendar: Calendar) -> None:
    """Go on to the next day that has entries."""
    day = calendar.today + 1
    while not bits(load(_firsts(calendar) + day, 16) != 0):
        day += 16
    calendar.today = day + lowest_bit(bits(load(_firsts(calendar) + day, 16) != 0))


@inline
def todays(calendar: Calendar, removing: bool) -> Iterator[Pair]:
    number = int(_firsts(calendar)[calendar.today])
    while number:
        own, page, number = number, _pages(calendar)[number], _pages(calendar)[number].next
        for index in range(page.count):
            yield page.entries[index]
        if removing:
            page.next, calendar.free, calendar.filed = calendar.free, own, calendar.filed - page.count
    if removing:
        _firsts(calendar)[calendar.today] = 0
