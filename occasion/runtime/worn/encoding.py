"""Encodes a person's garments like product photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from occasion.runtime.backends.interface import Backend
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.photos import Photo, load_pixels
from occasion.runtime.images.pixels import fit_to_square, get_size
from occasion.runtime.model.manifest import Worn
from occasion.runtime.outfit.attributes import AttributeDecoder
from occasion.runtime.outfit.dress_rules import UNDRESSED_KINDS
from occasion.runtime.outfit.encoded import Encoded, create_neutral_biases, split_biases
from occasion.runtime.outfit.encoding import compute_fingerprint
from occasion.runtime.outfit.head import run_head, softmax
from occasion.runtime.outfit.question import Question
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.result import Note, Result, ResultItem
from occasion.runtime.support.arrays import Floats, Ints
from occasion.runtime.worn.cutout import cut_out_garment
from occasion.runtime.worn.detector import Person, PersonDetector
from occasion.runtime.worn.frames import WornFrame, load_worn_opencv

STEP_BACK = Note("step-back", "Step back, so that more of the outfit is in view.")
NO_COLOUR = Note("no-colour", "The camera shows only grey, so no colours are named.")
_SPORT = "sport"  # The parser's training data has too few examples of it.
_EPSILON = 1e-5
_UNDRESSED_PENALTY = 5.0  # on the logits of underwear and the like, which shoppers rarely wear


@dataclass(frozen=True)
class WornItem(ResultItem):
    outline: tuple[tuple[tuple[int, int], ...], ...] = ()  # polygons, in the frame's pixels


class WornOutfit(NamedTuple):
    garments: Encoded
    too_close: bool
    is_grey: bool = False


def score_worn_outfit(
    outfit_scorer: OutfitScorer, outfit: WornOutfit, question: Question
) -> Result:
    result = outfit_scorer.build_result(outfit.garments, question)
    if outfit.is_grey:
        result = replace(result, notes=[NO_COLOUR, *result.notes])
    if not outfit.too_close:
        return result
    return replace(result, answer=STEP_BACK.text, notes=[STEP_BACK, *result.notes])


class WornEncoder:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._manifest = backend.model.manifest
        self.decoder = AttributeDecoder(self._manifest)

    @property
    def settings(self) -> Worn:
        if self._manifest.worn is None:
            raise OccasionError(
                "This model cannot see worn outfits. Add that with `occasion train-worn`."
            )
        return self._manifest.worn

    @cached_property
    def detector(self) -> PersonDetector:
        parser = partial(self._backend.run, "parser")
        return PersonDetector(parser, self.settings, self._manifest.thresholds)

    @cached_property
    def _adapter(self) -> Floats | None:
        if not self._backend.model.has("worn.npz"):
            return None
        return self._backend.model.read_arrays("worn.npz")["adapter"].astype(np.float32)

    def shows_whole_person(self, photo: Photo) -> bool:
        if self._manifest.worn is None:
            return False
        return self.detector.shows_whole_person(load_pixels(photo)[0])

    def encode(self, photo: Photo) -> WornOutfit | None:
        frame = WornFrame.from_photo(photo)
        person = self.detector.detect(frame.image)
        if person is None or not person.masks:
            return None
        garments = self.encode_person(person)
        return WornOutfit(
            locate_garments(garments, person, frame), person.too_close, person.is_grey
        )

    def encode_person(self, person: Person, cutouts: Sequence[Image.Image] = ()) -> Encoded:
        """`cutouts` replace the crops of `person.masks`, one for each."""
        if not cutouts:
            picture = Image.fromarray(person.picture)
            masks = map(Image.fromarray, person.masks.values())
            cutouts = [cut_out_garment(picture, mask)[0] for mask in masks]
        settings = self._manifest.preprocessing
        pixels = [fit_to_square(cutout, (0, 0, *cutout.size), settings) for cutout in cutouts]
        outputs = self._backend.run("encoder", {"pixels": np.stack(pixels)})
        embeddings = outputs["embedding"]
        if self._adapter is not None:
            # A format-1 model's adapter maps a worn garment's embedding to that of its product
            # photo, from its vectors, the style of the whole outfit, and a 1 for the bias.
            styles = np.tile([*person.outputs["style"], 1], (len(embeddings), 1))
            inputs = np.hstack([embeddings, outputs["semantic"], styles], dtype=np.float32)
            embeddings = embeddings + np.einsum("ge,ed->gd", inputs, self._adapter)
        names = list(person.masks)
        categories = np.array([self._manifest.categories.index(name) for name in names], np.int32)
        stated = np.ones(len(names), bool)
        if kinds := self.decoder.labels.get("kind"):
            outputs["kind"] -= _UNDRESSED_PENALTY * np.isin(kinds, tuple(UNDRESSED_KINDS))
        probabilities = self.decoder.compute_probabilities(outputs)
        traits = self.decoder.apply_categories(probabilities, categories, stated)
        if person.is_grey and "colour" in self.decoder.labels:
            colours = self.decoder.get_trait(traits, "colour")
            colours[:] = 1 / colours.shape[1]
        return Encoded(
            items=[
                ResultItem(None, None, **description)
                for description in self.decoder.describe_items(traits, categories)
            ],
            embeddings=embeddings,
            semantic=outputs["semantic"],
            categories=categories,
            likeliest=categories,
            traits=traits,
            fingerprints=np.array([compute_fingerprint(mask) for mask in person.masks.values()]),
            worn=stated,
            biases=self._compute_biases(embeddings, categories, person),
        )

    def _compute_biases(self, embeddings: Floats, categories: Ints, person: Person) -> Floats:
        """Offsets that move the head's logits toward the parser's, split among the garments."""
        names = self._manifest.occasions
        biases = create_neutral_biases(len(categories), self._manifest)
        known = self.settings.shape.occasions
        if "worn_occasions" not in person.outputs:
            return biases
        head = partial(self._backend.run, "head")
        head_logits = run_head(head, embeddings, categories, [range(len(categories))])
        occasions, suitability, weather = split_biases(biases)
        shared = [name for name in names if name in known and name != _SPORT]
        head_indices = [names.index(name) for name in shared]
        parser_indices = [known.index(name) for name in shared]
        parser_logits = np.log(softmax(person.outputs["worn_occasions"]) + _EPSILON)
        head_occasions = np.log(softmax(head_logits.occasions[0]) + _EPSILON)
        occasions[:, head_indices] = parser_logits[parser_indices] - head_occasions[head_indices]
        parser_suits = person.outputs["worn_suits"][parser_indices]
        suitability[:, head_indices] = parser_suits - head_logits.suitability[0, head_indices]
        if self._manifest.weathers:
            weather[:] = person.outputs["worn_weather"] - head_logits.weather[0]
        biases *= self._manifest.thresholds.parser_weight
        if _SPORT in names:
            index = names.index(_SPORT)
            sport_logit = self._compute_sport_logit(head_occasions[index], index)
            suitability[:, index] = sport_logit - head_logits.suitability[0, index]
        return biases / len(categories)

    def _compute_sport_logit(self, log_probability: float, index: int) -> float:
        """The suitability logit before calibration, from the cut-outs' probability of sport.

        The calibration is fitted on street photos, of which under 1% show gym kit, and would keep
        even that far below one half. It is therefore cancelled here.
        """
        calibration = self.settings.calibration
        log_odds = log_probability - np.log(1 + 2 * _EPSILON - np.exp(log_probability))
        bias = calibration.suitability_bias[index] if calibration.suitability_bias else 0
        calibrated = log_odds - self._manifest.thresholds.worn_sport_from
        return float((calibrated - bias) / calibration.suitability_slope)


def locate_garments(garments: Encoded, person: Person, frame: WornFrame) -> Encoded:
    """`garments`, with the box and outline of each one that has a mask in this frame."""
    items = [
        _locate_item(i, person, frame) if i.category in person.masks else i for i in garments.items
    ]
    return replace(garments, items=items)


def _locate_item(item: ResultItem, person: Person, frame: WornFrame) -> WornItem:
    cv2 = load_worn_opencv()
    mask = person.masks[str(item.category)]
    view = np.reshape(person.view, (2, 2)) * frame.shrink
    scale = (view[1] - view[0]) / get_size(person.picture)

    def map_to_frame(points: ArrayLike) -> list[list[int]]:
        return np.rint(view[0] + scale * points).astype(int).tolist()

    x, y, width, height = cv2.boundingRect(mask)
    top_left, bottom_right = map_to_frame([[x, y], [x + width, y + height]])
    box = (*top_left, *bottom_right)
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    polygons = [map_to_frame(cv2.approxPolyDP(contour, 1, True)[:, 0]) for contour in contours]
    outline = tuple(tuple(map(tuple, polygon)) for polygon in polygons)
    return WornItem(**vars(item) | {"source": frame.source, "box": box, "outline": outline})  # type: ignore[arg-type]
