"""Explains a score by scoring the outfit without each item, and each pair alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from occasion.runtime.images.photos import Photo
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.question import Question
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.result import Printable, Result, ResultItem
from occasion.runtime.support.files import PathLike

_MIN_MARKED_EFFECT = 0.05


@dataclass(frozen=True)
class ItemPart(Printable):
    """The change in each probability when this item is added to the others."""

    index: int  # into `result.items`
    item: ResultItem
    effect: float  # on compatibility
    occasions: dict[str, float]  # on each occasion's probability
    pulls_toward: str | None
    suitability: float | None  # on the suitability for the occasion asked for


@dataclass(frozen=True)
class PairPart(Printable):
    first: int
    second: int
    effect: float  # the compatibility of the two alone, minus 0.5


@dataclass(frozen=True)
class Explanation(Printable):
    result: Result
    items: list[ItemPart]  # in input order, without photos that show no garment
    pairs: list[PairPart]  # best first
    weakest: int | None  # the index of the item to change first
    _pictures: Sequence[Photo] = field(default=(), repr=False, compare=False)

    def draw(self, path: PathLike) -> None:
        """Save a picture of the items with their effects."""
        from occasion.runtime.images.sheet import Strip, Tile, save_picture

        tiles = [
            Tile(
                self._pictures[part.index],
                f"{part.index + 1}. {part.item.name} {part.effect:+.0%}",
                f"toward {part.pulls_toward}" if part.pulls_toward else "",
                mark=part.effect if abs(part.effect) >= _MIN_MARKED_EFFECT else 0,
            )
            for part in self.items
        ]
        strips = [Strip.from_result(self.result, tiles)]
        extremes = [self.pairs[0], self.pairs[-1]] if len(self.pairs) > 1 else self.pairs
        for title, pair in zip(("Best pair", "Weakest pair"), extremes, strict=False):
            pair_tiles = [
                Tile(self._pictures[i], f"{i + 1}. {self.result.items[i].name}")
                for i in (pair.first, pair.second)
            ]
            strips.append(Strip(f"{title}: {pair.effect:+.0%}", pair_tiles))
        save_picture(strips, path)


def explain_outfit(
    outfit_scorer: OutfitScorer, encoded: Encoded, question: Question, pictures: Sequence[Photo]
) -> Explanation:
    result = outfit_scorer.build_result(encoded, question)
    rows = encoded.list_garments(range(len(encoded)))
    if result.compatibility is None:
        item = result.items[rows[0]]
        part = ItemPart(rows[0], item, 0.0, result.occasions, result.occasion, result.suitability)
        return Explanation(result, [part], [], None, pictures)
    pairs = list(combinations(rows, 2))
    ablations = [[other for other in rows if other != row] for row in rows]
    subsets = [*ablations, *pairs]
    scores = outfit_scorer.compute_probabilities(encoded, subsets)
    suitabilities = outfit_scorer.compute_suitabilities(encoded, subsets, question, scores)
    parts = []
    for index, row in enumerate(rows):
        # A single remaining garment has no compatibility, so its baseline is 0.5.
        baseline = float(scores.compatibility[index]) if len(rows) > 2 else 0.5
        occasions = {
            name: probability - float(scores.occasions[index, i])
            for i, (name, probability) in enumerate(result.occasions.items())
        }
        suitability = None
        if result.suitability is not None:
            suitability = result.suitability - float(suitabilities[index])
        top_occasion = max(occasions, key=occasions.__getitem__, default=None)
        effect = result.compatibility - baseline
        parts.append(ItemPart(row, result.items[row], effect, occasions, top_occasion, suitability))
    pair_parts = [
        PairPart(*pair, float(probability) - 0.5)
        for pair, probability in zip(pairs, scores.compatibility[len(rows) :], strict=True)
    ]
    weakest = min(parts, key=lambda part: part.effect).index if len(rows) > 2 else None
    if weakest is not None and result.verdict != "works" and result.reasons:
        weakest = result.reasons[0].items[0]  # the item that the first reason names
    return Explanation(
        result, parts, sorted(pair_parts, key=lambda pair: -pair.effect), weakest, pictures
    )
