"""The plans by which the engine may run a system, which must all give the same bits."""

import contextlib
import os
from unittest import mock

PLANS = ("all", "chosen", "packed", None)  # with None, the engine chooses
# With each plan of rows goes one of each other choice, so that every plan is forced both on and off.
_OTHERS = {
    "all": "logged searched apart lone",
    "chosen": "tallied kept fused shared",
    "packed": "logged kept fused guided",
}


@contextlib.contextmanager
def forced_plan(plan):
    """Worlds that are made in this block keep to one plan."""
    words = f"{plan} {_OTHERS.get(plan, '')}".strip()
    with mock.patch.dict(os.environ):
        os.environ.update(TICKFENCE_PLAN=words) if plan else os.environ.pop("TICKFENCE_PLAN", None)
        yield
