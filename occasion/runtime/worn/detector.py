"""Detects the most prominent person in a frame, and segments each garment."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from occasion.runtime.images.pixels import (
    Box,
    compute_iou,
    compute_placement,
    expand_box,
    fit_to_square,
    get_full_box,
    get_size,
)
from occasion.runtime.images.resampling import Pixels, resize_box
from occasion.runtime.model.manifest import Worn
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.head import softmax
from occasion.runtime.support.arrays import Arrays, Floats
from occasion.runtime.worn.frames import guess_close_up, is_monochrome, load_worn_opencv
from occasion.runtime.worn.silhouettes import Mask, compute_mask_box, split_bodies, split_components

BACKGROUND_REGION, SKIN_REGION, FIRST_GARMENT = 0, 1, 2  # the parser's regions; skin includes hair
PERSON_MARGIN = 0.06
_MASK_SIDE = 288  # the person's height in pixels when the garments are cut out
# Gaps up to this many pixels are closed, so that a pale belt does not split a person.
_OVERVIEW_GAP, _CLOSE_UP_GAP = 7, 15
_MIN_COMPONENT_RATIO = 0.3  # of a component, such as the other shoe, to the garment's largest
_UPPER_BODY = {"top", "outerwear", "all-body"}
_MIN_HEAD_FRACTION = 0.33  # of the visible body; from the waist up, it is about 0.25
_EDGE_MARGIN = 0.03  # of the frame's height
_MAX_OTHER_IOU = 0.25
_MIN_GUESSED_HEIGHT = 0.7  # of the frame's, so that nobody outside the view can be much larger
_MIN_GUESSED_IOU = 0.5  # with the ideal close-up
_CLIPPED_MARGIN = 0.15  # of the body's height, added on a side at which the guess clips it
_UPSIDE_DOWN_MARGIN = 8  # cells
_MIN_GARMENT_FRACTION = 0.008  # of the person's area

Upsampler = Callable[[Floats], Floats]


class Person(NamedTuple):
    picture: Pixels
    view: Box  # the part of the frame that `picture` shows
    masks: dict[str, Mask]  # by category, at the size of `picture`
    outputs: Arrays  # the parser's outputs for the close-up
    body: Box = (0, 0, 0, 0)  # in the frame
    silhouette: Mask = np.zeros((0, 0), np.uint8)  # at the size of `picture`
    is_cut_off: bool = False  # by the frame's lower edge
    too_close: bool = False  # Little more than head and shoulders is in view.
    is_grey: bool = False  # `picture` has no colour, as from a camera in night mode.


class PersonDetector:
    def __init__(
        self,
        parser: Callable[[Arrays], Arrays],
        settings: Worn,
        thresholds: Thresholds,
    ) -> None:
        self._thresholds = thresholds
        self._parser = parser
        self._preprocessing = settings.preprocessing
        self._categories = settings.categories
        self._averages_flip = settings.looks_twice

    def shows_whole_person(self, image: Pixels) -> bool:
        """A single inference, which needs no OpenCV."""
        outputs = self._parse(image, get_full_box(image))
        logits = dict(zip(self._categories, outputs["worn"], strict=True))
        worn = {name for name, logit in logits.items() if logit > 0}
        is_dressed = "shoes" in worn and bool(worn & _UPPER_BODY)
        return is_dressed and bool(outputs["person"][0] > self._thresholds.person_present_from)

    def detect(self, image: Pixels) -> Person | None:
        """Locate the largest person in the whole frame, then segment the garments in a close-up.

        One inference is enough if a guess at the close-up fits a tall person.
        """
        if (view := guess_close_up(image)) and (person := self._parse_guess(image, view)):
            return person
        bodies, logit = self.locate_bodies(image)
        return self.parse_body(image, bodies[0], -logit) if bodies else None

    def _parse_guess(self, image: Pixels, view: Box) -> Person | None:
        """A tall person in `view`. If it fits them badly, it still replaces the overview."""
        min_logit = self._thresholds.person_present_from
        person = self._parse_view(image, view, view, min_logit)
        if person is None or not person.masks:
            return None
        left, top, right, bottom = person.body
        if bottom - top < _MIN_GUESSED_HEIGHT * len(image):
            return None
        margin = _CLIPPED_MARGIN * (bottom - top)
        left -= margin * (left <= view[0] + 1)
        right += margin * (right >= view[2] - 1)
        target = left, top, right, bottom
        overlap = compute_iou(view, expand_box(target, PERSON_MARGIN, get_size(image)))
        if target == person.body and overlap >= _MIN_GUESSED_IOU:
            return person
        return self.parse_body(image, target, min_logit)

    def locate_bodies(self, image: Pixels) -> tuple[list[Box], float]:
        """The box of each person, the largest first, and the frame's `person` logit."""
        full_box = get_full_box(image)
        overview = self._parse(image, full_box)
        if (logit := float(overview["person"][0])) < self._thresholds.person_absent_below:
            return [], logit
        size = compute_placement(full_box, self._preprocessing)[2:]
        bodies = self._segment_bodies(overview, full_box, size, _OVERVIEW_GAP)[0]
        return [compute_mask_box(full_box, body) for body in bodies], logit

    def locate_others(self, image: Pixels, known: Box) -> list[Box]:
        """The people other than `known`, who is painted over as the parser favours one person."""
        left, top, right, bottom = map(int, expand_box(known, PERSON_MARGIN / 3, get_size(image)))
        painted = image.copy()
        sides = image[top:bottom, [max(0, left - 1), min(right, image.shape[1] - 1)]]
        painted[top:bottom, left:right] = sides.mean(axis=(0, 1))
        bodies, logit = self.locate_bodies(painted)
        is_present = logit >= self._thresholds.person_present_from
        return [box for box in bodies if is_present and compute_iou(box, known) < _MAX_OTHER_IOU]

    def is_upside_down(self, image: Pixels, person: Person) -> bool:
        """Whether `person` is parsed with far more confidence when rotated by 180°."""

        def compute_ratio(picture: Pixels, upright: Arrays) -> float:
            rotated = self._parse(load_worn_opencv().flip(picture, -1), get_full_box(picture))
            upright_count, rotated_count = map(self._count_confident_cells, (upright, rotated))
            return rotated_count / (upright_count + _UPSIDE_DOWN_MARGIN)

        if (close_up_ratio := compute_ratio(person.picture, person.outputs)) <= 1:
            return False
        # Either view alone is wrong for some people.
        overview_ratio = compute_ratio(image, self._parse(image, get_full_box(image)))
        return close_up_ratio * overview_ratio > self._thresholds.upside_down_ratio**2

    def _count_confident_cells(self, outputs: Arrays) -> int:
        probabilities = softmax(outputs["regions"], axis=0)
        is_confident = probabilities.max(axis=0) > self._thresholds.confident_cell_from
        return int((is_confident & (probabilities[BACKGROUND_REGION] < 0.5)).sum())

    def parse_body(self, image: Pixels, target: Box, min_logit: float) -> Person | None:
        """The person who best matches `target`, or None if the `person` logit is too low."""
        view = expand_box(target, PERSON_MARGIN, get_size(image))
        return self._parse_view(image, view, target, min_logit)

    def _parse_view(self, image: Pixels, view: Box, target: Box, min_logit: float) -> Person | None:
        close_up = self._parse(image, view, self._averages_flip)
        if close_up["person"][0] < min_logit:
            return None
        width, height = view[2] - view[0], view[3] - view[1]
        size = tuple(max(1, round(n * _MASK_SIDE / max(width, height))) for n in (width, height))
        bodies, probabilities, upsample = self._segment_bodies(close_up, view, size, _CLOSE_UP_GAP)
        if not bodies:
            return None
        boxes = [(compute_mask_box(view, body), body) for body in bodies]
        box, body = max(boxes, key=lambda pair: compute_iou(pair[0], target))
        masks = self._build_masks(probabilities, upsample, body, close_up["worn"])
        picture = resize_box(image, view, size)
        is_cut_off = box[3] >= len(image) * (1 - _EDGE_MARGIN)
        too_close = is_cut_off and _is_mostly_head(body, masks)
        is_grey = is_monochrome(picture)
        return Person(picture, view, masks, close_up, box, body, is_cut_off, too_close, is_grey)

    def _parse(self, image: Pixels, view: Box, average_flip: bool = False) -> Arrays:
        """With `average_flip`, the mean of the outputs for `view` and for its horizontal flip."""
        pixels = fit_to_square(image, view, self._preprocessing)
        if not average_flip:
            return {name: rows[0] for name, rows in self._parser({"pixels": pixels[None]}).items()}
        outputs = self._parser({"pixels": np.stack([pixels, pixels[:, ::-1]])})
        outputs["regions"][1] = outputs["regions"][1, ..., ::-1]
        return {name: rows.mean(axis=0) for name, rows in outputs.items()}

    def _segment_bodies(
        self, outputs: Arrays, view: Box, size: tuple[int, ...], gap: int
    ) -> tuple[list[Mask], Floats, Upsampler]:
        """Each person's mask, the probabilities [regions, rows, columns], and an upsampler.

        The upsampler maps one region's cells to an image of `size` over `view`, without padding.
        """
        cv2 = load_worn_opencv()
        probabilities = softmax(outputs["regions"], axis=0)
        left, top, width, height = compute_placement(view, self._preprocessing)
        cell = probabilities.shape[1] / self._preprocessing.size
        x_step, y_step = width * cell / size[0], height * cell / size[1]
        x_offset, y_offset = left * cell + x_step / 2 - 0.5, top * cell + y_step / 2 - 0.5
        to_cells = np.array([[x_step, 0, x_offset], [0, y_step, y_offset]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

        def upsample_cells(cells: Floats) -> Floats:
            return cv2.warpAffine(cells, to_cells, size, None, flags, cv2.BORDER_REPLICATE)

        foreground = upsample_cells(probabilities[BACKGROUND_REGION]) < 0.5
        return split_bodies(foreground, gap), probabilities, upsample_cells

    def _build_masks(
        self, probabilities: Floats, upsample: Upsampler, body: Mask, worn_logits: Floats
    ) -> dict[str, Mask]:
        worn = np.flatnonzero(worn_logits > 0)
        if not len(worn):
            return {}
        garment_pixels = (body > 0) & (
            upsample(probabilities[SKIN_REGION] + probabilities[BACKGROUND_REGION]) < 0.5
        )
        # A pixel of a category that is not worn goes to the most probable one that is.
        planes = [upsample(cells) for cells in probabilities[FIRST_GARMENT + worn]]
        best = reduce(np.maximum, planes)
        garment_pixels &= best >= self._thresholds.garment_pixel_from
        min_area = max(1, _MIN_GARMENT_FRACTION * np.count_nonzero(body))
        masks = {}
        for plane, index in zip(planes, worn, strict=True):
            parts = split_components(garment_pixels & (plane >= best), _MIN_COMPONENT_RATIO)
            if parts and np.count_nonzero(mask := reduce(np.maximum, parts)) >= min_area:
                masks[self._categories[index]] = mask
        return masks


def _is_mostly_head(body: Mask, masks: Mapping[str, Mask]) -> bool:
    if masks.keys() & {"bottom", "shoes"}:
        return False
    rows = np.flatnonzero(body.any(axis=1))
    clothes = [mask.any(axis=1) for name, mask in masks.items() if name in _UPPER_BODY]
    neck = int(np.any(clothes, axis=0).argmax()) if clothes else rows[-1]
    return bool(neck - rows[0] >= _MIN_HEAD_FRACTION * (rows[-1] - rows[0]))
