"""The reading: what the followed person wears now. It is held until their clothes change."""

from dataclasses import dataclass, replace

import numpy as np

from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.result import ResultItem
from occasion.runtime.worn.appearance import Appearance
from occasion.runtime.worn.detector import Person
from occasion.runtime.worn.encoding import WornEncoder
from occasion.runtime.worn.serialization import Array, round_to_half

_SAMPLING_DURATION = 0.6  # seconds
_SAMPLE_INTERVAL = 0.15  # Closer samples would be nearly equal.
_SETTLING_TIMEOUT = 2.0  # After it, a person who keeps moving is read nevertheless.
_MIN_SAMPLE_COUNT = 2
_VECTORS = ("embeddings", "semantic", "traits")
_MAIN_CATEGORIES = frozenset(["outerwear", "top", "all-body", "bottom"])
_COMPARABLE_SCALE = 1.2


@dataclass(frozen=True)
class Garment:
    """The mean of the samples that showed one category."""

    sample_count: int
    fingerprint: int
    embeddings: Array
    semantic: Array
    traits: Array


@dataclass(frozen=True)
class Reading:
    garments: dict[int, Garment]  # by category index
    biases: Array  # of the whole outfit
    appearance: Appearance
    sample_count: int
    started_at: float
    sampled_at: float

    @classmethod
    def from_sample(cls, sample: Encoded, appearance: Appearance, now: float) -> "Reading":
        garments = {
            category: Garment(
                1,
                int(sample.fingerprints[row]),
                *(round_to_half(getattr(sample, name)[row]) for name in _VECTORS),
            )
            for row, category in enumerate(sample.categories.tolist())
        }
        biases = round_to_half(sample.biases.sum(axis=0))
        return cls(garments, biases, appearance, 1, now, now)

    def add_sample(self, sample: "Reading") -> "Reading":
        garments = sample.garments | self.garments
        for category in sample.garments.keys() & self.garments.keys():
            old, new = self.garments[category], sample.garments[category]
            count = old.sample_count + 1
            means = (_update_mean(getattr(old, n), getattr(new, n), count) for n in _VECTORS)
            garments[category] = Garment(count, old.fingerprint, *means)
        count = self.sample_count + 1
        return replace(
            self,
            garments=garments,
            biases=_update_mean(self.biases, sample.biases, count),
            appearance=self.appearance.blend(sample.appearance, 1 / count),
            sample_count=count,
            sampled_at=sample.sampled_at,
        )

    def list_categories(self) -> list[int]:
        """Those that at least half of the samples showed, or else the most frequent."""
        counts = {category: each.sample_count for category, each in self.garments.items()}
        minimum = min(self.sample_count / 2, max(counts.values()))
        return sorted(category for category, count in counts.items() if count >= minimum)

    def to_encoded(self, decoder: AttributeDecoder) -> Encoded:
        categories = np.array(self.list_categories(), np.int32)
        garments = [self.garments[category] for category in categories.tolist()]
        embeddings, semantic, traits = (
            np.stack([getattr(garment, name) for garment in garments]) for name in _VECTORS
        )
        descriptions = decoder.describe_items(traits, categories)
        return Encoded(
            items=[ResultItem(None, None, **description) for description in descriptions],
            embeddings=embeddings,
            semantic=semantic,
            categories=categories,
            likeliest=categories,
            traits=traits,
            fingerprints=np.array([garment.fingerprint for garment in garments]),
            worn=np.ones(len(garments), bool),
            biases=np.tile(self.biases / len(garments), (len(garments), 1)),
        )


def _update_mean(mean: Array, value: Array, count: int) -> Array:
    return round_to_half(mean + (value - mean) / count)


@dataclass
class Readings:
    """The readings of one track."""

    current: Reading | None = None
    previous: Reading | None = None  # before the last change of clothes
    pending: Reading | None = None  # the samples so far of the next one
    unsettled_at: float | None = None  # since when `current` has not matched the frames
    count: int = 0

    def cancel_pending(self) -> None:
        self.pending = self.unsettled_at = None

    def add_frame(
        self,
        person: Person,
        appearance: Appearance,
        encoder: WornEncoder,
        thresholds: Thresholds,
        now: float,
        is_provisional: bool,
        is_crowded: bool,
    ) -> None:
        """`is_provisional` marks a view that is good enough only until a better one comes."""

        def matches(reading: Reading) -> bool:
            style, upper, lower = reading.appearance.compute_distances(appearance)
            is_same_style = style < thresholds.same_style_below
            # Legs move more than the upper body.
            is_same_look = max(upper, lower / 2) < thresholds.same_garments_below
            # A neighbour's sleeve in the close-up is enough to move one of the two.
            is_same = (any if is_crowded else all)([is_same_style, is_same_look])
            return is_same and reading.appearance.is_grey == appearance.is_grey

        if self.current and (is_provisional or matches(self.current)):
            self.cancel_pending()
            return
        if self.unsettled_at is None:
            self.unsettled_at = now
        pending = self.pending
        if pending and now - pending.sampled_at < _SAMPLE_INTERVAL:
            return
        encoded = encoder.encode_person(person)
        sample = Reading.from_sample(encoded, appearance, now)
        is_overdue = now - self.unsettled_at > _SETTLING_TIMEOUT
        is_consistent = pending and (is_overdue or (matches(pending) and not is_provisional))
        self.pending = pending = pending.add_sample(sample) if pending and is_consistent else sample
        is_complete = now - pending.started_at >= _SAMPLING_DURATION - 1e-6
        if is_complete and pending.sample_count >= _MIN_SAMPLE_COUNT:
            self._commit(pending, encoder.decoder, thresholds)

    def _commit(self, new: Reading, decoder: AttributeDecoder, thresholds: Thresholds) -> None:
        old = self.current
        self.cancel_pending()
        if old and _has_same_garments(old, new, decoder, thresholds):
            self.current = replace(old, appearance=new.appearance)  # Only the pose changed.
            return
        self.previous = old if old and _is_comparable(old, new) else None
        self.current = new
        self.count += 1


def _has_same_garments(
    old: Reading, new: Reading, decoder: AttributeDecoder, thresholds: Thresholds
) -> bool:
    names = decoder.labels["category"]
    is_whole = not (old.appearance.is_cut_off and new.appearance.is_cut_off)
    compared = _MAIN_CATEGORIES | {"shoes"} if is_whole else _MAIN_CATEGORIES
    before, after = ([c for c in r.list_categories() if names[c] in compared] for r in (old, new))
    if before != after or old.appearance.is_grey != new.appearance.is_grey:
        return False
    for category in before:
        first, second = old.garments[category].semantic, new.garments[category].semantic
        cosine = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9)
        if cosine < thresholds.same_garment_from:
            return False
    return True


def _is_comparable(old: Reading, new: Reading) -> bool:
    """Whether a difference between the readings is one of clothes, not of framing or light."""
    narrow, wide = sorted((old.appearance, new.appearance), key=lambda each: each.width)
    is_reframed = wide.is_cut_off and wide.width > _COMPARABLE_SCALE * narrow.width
    return narrow.is_grey == wide.is_grey and not is_reframed
