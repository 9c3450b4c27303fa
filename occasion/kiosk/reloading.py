"""The catalogue that the service offers, which follows its file."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from occasion.runtime.catalog.catalog import Catalog
from occasion.runtime.errors import OccasionError
from occasion.runtime.scorer import Scorer

POLL_INTERVAL = 1.0  # seconds
_logger = logging.getLogger("occasion.catalog")


class LiveCatalog:
    """`current` is replaced whole, so a request that has read it keeps one version."""

    def __init__(
        self,
        scorer: Scorer,
        source: Catalog | Path | None,
        where: Sequence[str] = (),
        show: Sequence[str] = (),
    ) -> None:
        self.is_stale = False
        self.reload_count = 0
        self._scorer, self._where, self._show = scorer, list(where), show
        self._path = source if isinstance(source, Path) else None
        self._lock = threading.Lock()
        self._stamp, self._changed_at = self._read_stamp(), time.monotonic()
        catalog = Catalog.load(scorer, source) if isinstance(source, Path) else source
        self.current = None if catalog is None else self._publish(catalog)

    @property
    def is_being_written(self) -> bool:
        return self.is_stale and time.monotonic() - self._changed_at < 2 * POLL_INTERVAL

    def _read_stamp(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            if status := self._path and self._path.stat():
                return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    def _publish(self, catalog: Catalog) -> Catalog:
        # An empty catalogue has no columns to filter by, and must still replace a full one.
        return catalog.for_shoppers(*((self._where, self._show) if len(catalog) else ()))

    def reload_if_changed(self) -> None:
        """A file that cannot be loaded leaves the last catalogue on offer until it changes."""
        with self._lock:
            if self._path is None or (stamp := self._read_stamp()) == self._stamp:
                return
            self._stamp, self._changed_at = stamp, time.monotonic()
            try:
                self.current = self._publish(Catalog.load(self._scorer, self._path))
            except Exception as error:
                self.is_stale = True
                is_unexpected = not isinstance(error, OccasionError)
                _logger.error("Keeping the last catalogue. %s", error, exc_info=is_unexpected)
            else:
                self.is_stale = False
                self.reload_count += 1
                _logger.info("Reloaded the catalogue: %d products.", len(self.current))

    def start_polling(self) -> None:
        def poll_file() -> None:
            while True:
                time.sleep(POLL_INTERVAL)
                self.reload_if_changed()

        threading.Thread(target=poll_file, name="occasion-catalog", daemon=True).start()
