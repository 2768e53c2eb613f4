"""How the amounts that entities give to a total become one value.

Each entity starts from the identity. A cluster's slots are then folded in a fixed order, and the clusters are combined
in their own order, so a float total has the same bits on any number of workers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tickfence.kernel import inline
from tickfence.kernel.ops import total


@dataclass(frozen=True, eq=False)
class Reduction:
    name: str  # of its global in this module, by which it is pickled
    identity: Callable[[Any], Any]  # from a scalar kind, the value that `combine` leaves another unchanged with
    combine: Callable[[Any, Any], Any]  # a kernel of two numbers
    fold: Callable[[Any], Any]  # a kernel that combines a vector's lanes

    def __reduce__(self) -> str:
        return self.name


@inline
def _add(left: Any, right: Any) -> Any:
    return left + right


SUM = Reduction("SUM", lambda scalar: 0, _add, total)
