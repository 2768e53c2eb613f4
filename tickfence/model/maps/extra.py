"""The libraries of the extra `geo`, which are imported on first use."""

import importlib
from typing import Any

from tickfence.errors import ConfigError


def geo(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise ConfigError(
            f"Geometry and maps' files need the extra 'geo', and {library} does not import ({error}). "
            "Install it with `pip install 'tickfence[geo]'`."
        ) from None
