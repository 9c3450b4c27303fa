"""`Scorer`: the package's public entry point."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from occasion.runtime.backends.devices import open_backend
from occasion.runtime.backends.interface import Backend
from occasion.runtime.errors import NoGarmentError, OccasionError
from occasion.runtime.images.photos import Photo, get_source_path
from occasion.runtime.model.directory import Model
from occasion.runtime.outfit.explain import Explanation, explain_outfit
from occasion.runtime.outfit.inputs import (
    Images,
    collect_choice_items,
    collect_outfit_items,
    deduplicate_items,
)
from occasion.runtime.outfit.notes import build_person_note
from occasion.runtime.outfit.question import Weather
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.result import BackendInfo, Choice, Note, Result
from occasion.runtime.support.files import PathLike
from occasion.runtime.support.processor import resolve_thread_count
from occasion.runtime.worn.encoding import score_worn_outfit

if TYPE_CHECKING:
    from occasion.runtime.outfit.shop_rules import RulesSource


class Scorer:
    """Scores outfits with one model on one device. Thread-safe, and a context manager.

    `model` is a model directory, None for the bundled one, or "large" once `occasion export large`
    has built it. `device` is auto, cpu, cuda or tensorrt. `threads` limits the CPU threads that a
    call uses; by default, one for each core. `rules` is the path of a shop's rules file, or its
    tables as a mapping; they also apply to every catalogue that uses this scorer.
    """

    def __init__(
        self,
        model: PathLike | None = None,
        device: str = "auto",
        threads: int | None = None,
        *,
        rules: "RulesSource" = None,
    ) -> None:
        thread_count = resolve_thread_count(threads)
        backend, notes = open_backend(Model(model), device, thread_count)
        self._pipeline = Pipeline(backend, thread_count, notes, rules)

    @property
    def backend(self) -> BackendInfo:
        return self._pipeline.backend.info

    @property
    def occasions(self) -> tuple[str, ...]:
        return self._pipeline.manifest.occasions

    @property
    def dress_codes(self) -> tuple[str, ...]:
        """Names that serve wherever an occasion's does."""
        return tuple(self._pipeline.outfit_scorer.dress_codes)

    @property
    def categories(self) -> tuple[str, ...]:
        return self._pipeline.manifest.categories

    def score(
        self, images: Images, occasion: str | None = None, weather: Weather | None = None
    ) -> Result:
        """Score the items of one outfit, given in any order."""
        return self.score_many([images], occasion, weather=weather)[0]

    def score_many(
        self,
        outfits: Iterable[Images],
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
    ) -> list[Result]:
        """One result per outfit. A photo that several outfits share is read once."""
        pipeline = self._pipeline
        question = pipeline.outfit_scorer.parse_question(occasion, weather)
        items, rows = deduplicate_items(outfits)
        if not rows:
            return []
        encoded = pipeline.photos.encode(items)
        people = pipeline.outfit_scorer.shows_person(encoded)
        for row in {outfit[0] for outfit in rows if len(outfit) == 1}:
            if items[row].category:
                continue
            # The parser replaces a missing `framing` trait, but is too slow for whole outfits.
            if "framing" not in pipeline.manifest.traits:
                people[row] = pipeline.worn.shows_whole_person(items[row].image)
            if people[row] and not encoded.list_garments([row]):
                raise NoGarmentError(build_person_note(encoded.items[row], 0).text)
        return pipeline.outfit_scorer.build_results(encoded, rows, question, people)

    def fill(
        self,
        images: Images,
        choices: Images,
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
    ) -> list[Choice]:
        """Rank `choices` by how well each completes the outfit, best first."""
        outfit_scorer = self._pipeline.outfit_scorer
        question = outfit_scorer.parse_question(occasion, weather)
        given = collect_outfit_items(images, reserved_count=1)
        encoded = self._pipeline.photos.encode(given + collect_choice_items(choices))
        return outfit_scorer.rank_choices(encoded, len(given), question)

    def explain(
        self,
        images: Images,
        occasion: str | None = None,
        *,
        weather: Weather | None = None,
        worn: bool = False,
    ) -> Explanation:
        """The result, with each item's and each pair's part in it. For `worn`, give one frame."""
        outfit_scorer = self._pipeline.outfit_scorer
        question = outfit_scorer.parse_question(occasion, weather)
        items = collect_outfit_items(images)
        if not worn:
            pictures = [item.image for item in items]
            encoded = self._pipeline.photos.encode(items)
            return explain_outfit(outfit_scorer, encoded, question, pictures)
        if len(items) > 1:
            raise OccasionError("A worn outfit is explained from one photo.")
        if (outfit := self._pipeline.worn.encode(frame := items[0].image)) is None:
            raise NoGarmentError(f"Nobody was found in {get_source_path(frame) or 'the frame'}.")
        from occasion.runtime.images.sheet import crop_item  # Its fonts are slow to import.

        crops = [crop_item(frame, item) for item in outfit.garments.items]
        return explain_outfit(outfit_scorer, outfit.garments, question, crops)

    def score_worn(
        self, frame: Photo, occasion: str | None = None, *, weather: Weather | None = None
    ) -> Result | None:
        """Score what the most prominent person wears. None if there is nobody."""
        outfit_scorer = self._pipeline.outfit_scorer
        question = outfit_scorer.parse_question(occasion, weather)
        outfit = self._pipeline.worn.encode(frame)
        return None if outfit is None else score_worn_outfit(outfit_scorer, outfit, question)

    def close(self) -> None:
        self._pipeline.close()

    def __enter__(self) -> "Scorer":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def get_pipeline(scorer: Scorer) -> Pipeline:
    """Internal to this package. Applications use the scorer's own methods."""
    return scorer._pipeline


def create_scorer(
    backend: Backend,
    threads: int | None = None,
    notes: Sequence[Note] = (),
    rules: "RulesSource" = None,
) -> Scorer:
    """For commands, parity checks and benchmarks, which supply their own backend."""
    scorer = Scorer.__new__(Scorer)
    scorer._pipeline = Pipeline(backend, resolve_thread_count(threads), notes, rules)
    return scorer
