"""Follows a fitting in front of one camera, for `watch` and for the page.

Three states are kept apart: the track (`tracking.py`), its reading (`reading.py`), and the visit,
which is the shopper's session (`visit.py`).
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from occasion.kiosk.reading import Reading, Readings
from occasion.kiosk.tracking import NEVER, Detection, Tracker, TrackerState
from occasion.kiosk.visit import Visits
from occasion.runtime.images.photos import Photo
from occasion.runtime.images.pixels import Box
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.question import Question
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.result import Note, Result
from occasion.runtime.support.arrays import Ints
from occasion.runtime.worn.detector import Person
from occasion.runtime.worn.encoding import WornOutfit, locate_garments, score_worn_outfit
from occasion.runtime.worn.frames import WornFrame, load_worn_opencv

# Seconds
MAX_FRAME_GAP = 60.0  # After a longer time without frames, the visit has ended.
_MAX_CLOCK_STEP = 0.5  # Time without frames is no evidence of an absence or of a change.
_DISPLAY_TIMEOUT = 0.4  # without the person, after which their result is no longer shown
_ORIENTATION_INTERVAL = 0.5
_ORIENTATION_VOTES = 3  # consecutive checks that must find the camera upside down, or upright
_MOTION_LEVELS = 10
_MOTION_FRACTION = 0.002
_THUMBNAIL_SIZE = (48, 27)
_UPSIDE_DOWN = Note(
    "upside-down", "The camera is upside down, so its picture was turned. Set --rotate."
)

State = Literal["nobody", "step-back", "looking", "ready"]
PixelBox = tuple[int, int, int, int]  # left, top, right, bottom


@dataclass
class Orientation:
    is_upside_down: bool = False
    checked_at: float = NEVER
    votes: int = 0  # for upside down, or below zero for upright


@dataclass
class MirrorState:
    """All that must outlast a restart. It has no picture."""

    clock: float = 0  # advances with the frames, by at most `_MAX_CLOCK_STEP` for each
    timestamp: float | None = None  # of the latest frame
    frame_size: tuple[int, int] = (0, 0)
    orientation: Orientation = field(default_factory=Orientation)
    tracker: TrackerState = field(default_factory=TrackerState)
    readings: Readings = field(default_factory=Readings)
    visits: Visits = field(default_factory=Visits)


class FrameState(NamedTuple):
    """What to show for one frame."""

    state: State
    reading: Reading | None = None
    garments: Encoded | None = None  # of `reading`, with their outlines in this frame
    person: PixelBox | None = None
    others: tuple[PixelBox, ...] = ()
    is_close: bool = False


class Mirror:
    """Holds no frame: only `state`, and a thumbnail that shows whether anything moved."""

    def __init__(self, pipeline: Pipeline, state: MirrorState | None = None) -> None:
        self._pipeline = pipeline
        self._detector = pipeline.worn.detector
        self.state = state or MirrorState()
        self._last = FrameState("nobody")
        self._thumbnail: Ints | None = None
        self._is_at_rest = False  # Processing the same picture again would change nothing.
        self._encoded: tuple[object, Encoded] | None = None
        self._result: tuple[object, tuple[Question, bool], Result] | None = None

    def process_frame(self, photo: Photo, timestamp: float, touched: bool = False) -> FrameState:
        frame = WornFrame.from_photo(photo)
        state = self.state
        self._advance_clock(timestamp, frame.image.shape[:2])
        if touched:
            state.visits.touched_at = state.clock
        thumbnail = _create_thumbnail(frame.image)
        if self._is_at_rest and not self._has_moved(thumbnail):
            if state.tracker.track:
                state.tracker.track.seen_at = state.clock
        else:
            self._thumbnail = thumbnail
            exposure = float(np.percentile(thumbnail, 75))
            if state.orientation.is_upside_down:
                frame = frame._replace(image=load_worn_opencv().flip(frame.image, -1))
            self._last = self._analyze_frame(frame, exposure)
        track = state.tracker.track
        state.visits.follow_track(track.number if track else None, state.clock)
        return self._last

    def build_result(self, frame_state: FrameState, question: Question) -> Result | None:
        reading, garments = frame_state.reading, frame_state.garments
        if reading is None or garments is None:
            return None
        # While a reading is held, only its outlines change.
        key = question, frame_state.state == "step-back"
        if not (self._result and self._result[0] is reading.garments and self._result[1] == key):
            outfit = WornOutfit(garments, key[1], reading.appearance.is_grey)
            result = score_worn_outfit(self._pipeline.outfit_scorer, outfit, question)
            self._result = reading.garments, key, result
        result = replace(self._result[2], items=garments.items)
        if self.state.orientation.is_upside_down:
            return replace(result, notes=[_UPSIDE_DOWN, *result.notes])
        return result

    def _advance_clock(self, timestamp: float, frame_size: tuple[int, int]) -> None:
        state = self.state
        elapsed = 0 if state.timestamp is None else timestamp - state.timestamp
        if abs(elapsed) > MAX_FRAME_GAP:
            state.clock += abs(elapsed)
            state.tracker.track, self._is_at_rest = None, False
        else:
            state.clock += min(abs(elapsed), _MAX_CLOCK_STEP)
        track = state.tracker.track
        if track and (not 0 <= elapsed <= _MAX_CLOCK_STEP or frame_size != state.frame_size):
            track.interrupted_at, track.velocity = state.clock, 0
            track.is_continuous = self._is_at_rest = False
        state.timestamp, state.frame_size = timestamp, frame_size

    def _has_moved(self, thumbnail: Ints) -> bool:
        if self._thumbnail is None:
            return True
        return bool(
            (np.abs(thumbnail - self._thumbnail) > _MOTION_LEVELS).mean() > _MOTION_FRACTION
        )

    def _check_orientation(self, image: Pixels, person: Person) -> None:
        orientation, now = self.state.orientation, self.state.clock
        is_due = now - orientation.checked_at >= _ORIENTATION_INTERVAL
        if orientation.votes <= -_ORIENTATION_VOTES or not is_due:
            return
        orientation.checked_at = now
        if self._detector.is_upside_down(image, person):
            orientation.votes = max(orientation.votes, 0) + 1
        else:
            orientation.votes = min(orientation.votes, 0) - 1
        if orientation.votes >= _ORIENTATION_VOTES:
            orientation.is_upside_down, orientation.votes = True, -_ORIENTATION_VOTES
            self.state.tracker.track = None

    def _analyze_frame(self, frame: WornFrame, exposure: float) -> FrameState:
        state, thresholds = self.state, self._pipeline.manifest.thresholds
        previous_track = state.tracker.track
        tracker = Tracker(
            state.tracker, self._detector, thresholds, frame.image, exposure, state.clock
        )
        found = tracker.follow_person(state.visits.touched_at)
        track = state.tracker.track
        if track is None or track is not previous_track:
            state.readings = Readings(count=state.readings.count)  # A reading is never inherited.
        readings = state.readings
        if track and found and found.person.masks:
            is_provisional = track.is_close or track.is_at_edge or tracker.is_obstructed(track)
            if track.is_close:
                readings.unsettled_at = None  # However long it lasts, a close view is never final.
            readings.add_frame(
                found.person,
                found.appearance,
                self._pipeline.worn,
                thresholds,
                state.clock,
                is_provisional,
                tracker.is_crowded(track),
            )
        elif readings.current:
            readings.cancel_pending()
        is_settled = readings.pending is None or (track is not None and track.is_close)
        is_settled &= state.tracker.searched_at == state.clock
        is_followed = found is not None and track is not None and track.dominated_at is None
        if found and not (found.is_at_edge or found.person.too_close):
            self._check_orientation(frame.image, found.person)
        is_oriented = state.orientation.votes <= 0 and state.tracker.track is track
        self._is_at_rest = track is None or (is_followed and is_settled and is_oriented)
        return self._describe_frame(frame, found)

    def _describe_frame(self, frame: WornFrame, found: Detection | None) -> FrameState:
        state, track = self.state, self.state.tracker.track
        if track is None:
            return FrameState("nobody")
        is_close = track.is_close or state.visits.touched_at > track.seen_at
        is_hidden = track.crowded_at >= track.seen_at - _DISPLAY_TIMEOUT and not track.is_at_edge
        if not (is_close or is_hidden) and state.clock - track.seen_at > _DISPLAY_TIMEOUT:
            return FrameState("nobody")
        reading = state.readings.current or state.readings.pending
        garments = self._get_encoded(reading) if reading else None
        if garments and found and not (is_close and state.readings.current):
            garments = locate_garments(garments, found.person, frame)
        return FrameState(
            "ready" if state.readings.current else "step-back" if is_close else "looking",
            reading,
            garments,
            _scale_box(track.box, frame.shrink) if found else None,
            tuple(_scale_box(box, frame.shrink) for box in state.tracker.others),
            is_close,
        )

    def _get_encoded(self, reading: Reading) -> Encoded:
        if not (self._encoded and self._encoded[0] is reading.garments):
            self._encoded = reading.garments, reading.to_encoded(self._pipeline.worn.decoder)
        return self._encoded[1]


def _create_thumbnail(image: Pixels) -> Ints:
    """So coarse that noise averages out, and nobody can be recognised."""
    cv2 = load_worn_opencv()
    width, height = _THUMBNAIL_SIZE
    sample = cv2.resize(image, (4 * width, 4 * height), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sample, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).astype(np.int16)


def _scale_box(box: Box, factor: int) -> PixelBox:
    left, top, right, bottom = (round(value * factor) for value in box)
    return left, top, right, bottom
