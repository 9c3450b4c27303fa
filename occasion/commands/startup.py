"""Opens a command's scorer. Imports and loading take most of a short command's time."""

import gc
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from occasion import Scorer

_SWITCH_INTERVAL = 0.0002  # seconds. The loading thread needs the GIL often, and briefly.


@contextmanager
def _tune_interpreter() -> Iterator[None]:
    """Imported modules live until exit, so the garbage collector need never scan them."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # It would scan every package.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # Its idle threads would spin for 0.1 s.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)


def open_scorer(
    model: Path | None, device: str, threads: int | None, rules: Any, prints_tables: bool
) -> "Scorer":
    """Equivalent to `Scorer(...)`, with the graphs loading while the other modules are imported."""
    with _tune_interpreter(), ThreadPoolExecutor(1) as loader:
        from occasion.runtime.images.resampling import load_graph

        loader.submit(load_graph, "trim")  # It also starts ONNX Runtime, which needs no model.
        from occasion.runtime.backends.devices import open_backend
        from occasion.runtime.model.directory import Model
        from occasion.runtime.support.processor import resolve_thread_count

        loading = loader.submit(open_backend, Model(model), device, resolve_thread_count(threads))
        from occasion.runtime.scorer import create_scorer

        if prints_tables:
            import_module("occasion.display")
        backend, notes = loading.result()
        return create_scorer(backend, threads, notes, rules)
