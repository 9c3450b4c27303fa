"""Tells whether an outfit works, and for which occasion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from occasion.runtime.errors import NoGarmentError, OccasionError, PhotoError

if TYPE_CHECKING:
    from occasion.runtime.catalog.catalog import Catalog
    from occasion.runtime.catalog.suggestions import (
        Addition,
        Advice,
        Look,
        NoLookError,
        Plan,
        Recommendation,
        Swap,
        TryOn,
    )
    from occasion.runtime.images.photos import Item
    from occasion.runtime.result import Result
    from occasion.runtime.scorer import Scorer

__version__ = "0.4.0"
__all__ = [
    "Addition",
    "Advice",
    "Catalog",
    "Item",
    "Look",
    "NoGarmentError",
    "NoLookError",
    "OccasionError",
    "PhotoError",
    "Plan",
    "Recommendation",
    "Result",
    "Scorer",
    "Swap",
    "TryOn",
]

# Imported lazily, so that `occasion --help` does not load ONNX Runtime.
_MODULES = {
    "Catalog": "catalog.catalog",
    "Item": "images.photos",
    "Result": "result",
    "Scorer": "scorer",
    **dict.fromkeys(
        ("Addition", "Advice", "Look", "NoLookError", "Plan", "Recommendation", "Swap", "TryOn"),
        "catalog.suggestions",
    ),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'occasion' has no attribute {name!r}")
    return getattr(import_module(f"occasion.runtime.{_MODULES[name]}"), name)
