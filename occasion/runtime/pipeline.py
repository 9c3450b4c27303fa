"""The components behind a `Scorer`, which catalogues, the kiosk and evaluation share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from occasion.runtime.backends.interface import Backend
from occasion.runtime.errors import OccasionError
from occasion.runtime.outfit.encoding import PhotoEncoder
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.result import Note
from occasion.runtime.worn.encoding import WornEncoder

if TYPE_CHECKING:
    from occasion.runtime.outfit.shop_rules import RulesSource


class Pipeline:
    """photos or a frame -> `photos` or `worn` -> encoded items -> `outfit_scorer` -> results"""

    def __init__(
        self,
        backend: Backend,
        threads: int,
        notes: Sequence[Note] = (),
        rules: "RulesSource" = None,
    ) -> None:
        self.backend = backend
        self.threads = threads
        self.model = backend.model
        self.manifest = backend.model.manifest
        try:
            self.outfit_scorer = OutfitScorer(backend, notes, rules)
        except OccasionError:  # The rules are invalid.
            backend.close()
            raise
        self.photos = PhotoEncoder(backend, threads)
        self.worn = WornEncoder(backend)

    def close(self) -> None:
        self.photos.thread_pool.close()
        self.backend.close()
