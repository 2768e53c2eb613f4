"""`TICKFENCE_PLAN`, which forces choices that the engine otherwise makes by their cost. None changes a result."""

import os

from tickfence.errors import ConfigError
from tickfence.shm_layout.shared_world import (
    ALL_ROWS,
    CHOSEN_ROWS,
    NEVER_PLAN,
    PACKED_ROWS,
    WHERE_IT_CAN,
    WITH_LANDMARKS,
)

_WORDS = {  # by the field of `SharedWorld` that they set
    "plan": {"all": ALL_ROWS, "chosen": CHOSEN_ROWS, "packed": PACKED_ROWS},
    "tallies": {"logged": NEVER_PLAN, "tallied": WHERE_IT_CAN},
    "kept_neighbours": {"searched": NEVER_PLAN, "kept": WHERE_IT_CAN},
    "fused_passes": {"apart": NEVER_PLAN, "fused": WHERE_IT_CAN},
    "route_trees": {"lone": NEVER_PLAN, "guided": WITH_LANDMARKS, "shared": WHERE_IT_CAN},
}


def forced_plans() -> dict[str, int]:
    """The fields of `SharedWorld` that the variable sets."""
    text = os.environ.get("TICKFENCE_PLAN", "")
    words = set(text.replace(",", " ").split())
    forced = {name: plans[word] for name, plans in _WORDS.items() for word in words & plans.keys()}
    if len(forced) != len(words):
        choices = "; ".join(" or ".join(plans) for plans in _WORDS.values())
        raise ConfigError(f"TICKFENCE_PLAN={text} may have one word of each choice: {choices}. Or leave it unset.")
    return forced
