"""The track: who stands at the mirror, followed by position and size from frame to frame.

Clothes never identify anybody. They only show that the body at the expected position is another
one, because its upper and its lower half both changed at once.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from occasion.runtime.images.pixels import Box, compute_iou
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.worn.appearance import Appearance
from occasion.runtime.worn.detector import Person, PersonDetector

NEVER = -1e9  # a time; JSON has no infinity

# Seconds
_SEARCH_INTERVAL = 0.5  # between searches for other people
_REPLACED_TIMEOUT = 0.3  # with another body at the person's position
_LOST_TIMEOUT = 1.0
_OCCLUDED_TIMEOUT = 2.5
_SCREEN_TIMEOUT = 10.0  # after a touch, or after the person was last seen at the screen
_TOUCH_PRIORITY = 3.0  # After a touch, nobody else takes over for this long.
_RECOVERY_DURATION = 1.5  # after an occlusion or a stall, when the pose may be another
_TAKEOVER_DELAY = 1.5
_MIN_FRAME_INTERVAL = 1 / 30  # Frames that arrive in a burst would inflate the velocity.
# Fractions of the person's height
_MAX_STEP = 0.25
_MAX_SPEED = 1.0  # per second; a brisk walk
_NEAR_GAP = 0.12
_MIN_OTHER_HEIGHT = 0.5
# Ratios
_MIN_PREDICTED_IOU = 0.7
_CLOSE_SCALE, _COMPARABLE_SCALE = 1.3, 1.15  # of the silhouette's width to the reference's
_DISTANT_HEIGHT = 0.55  # of the frame's height
_NEARER_SCALE, _TAKEOVER_SCALE = 1.03, 1.3  # of another person's height to the followed one's
_MAX_GROWTH = 1.06  # of the height between frames, while somebody passes in front
_MIN_JUMP_IOU = 0.55
_EDGE_ZONE = 0.2  # of the frame's width
_JUMP_RATIO = 2.5  # of a replacement's distance to that between the frames around it
_RECOVERY_TOLERANCE = 1.25
_REFERENCE_WEIGHT = 0.5
_MAX_CANDIDATES = 2


@dataclass
class Track:
    number: int
    box: Box
    reference: Appearance  # of the recent frames that showed the person unobstructed
    latest: Appearance  # of the body at the person's position, whoever that was
    seen_at: float
    velocity: float = 0  # horizontal, in pixels per second
    step_distance: float = 0  # of the style of `latest` from its predecessor's
    is_close: bool = False
    is_at_edge: bool = False
    is_reference_partial: bool = True  # The person has not been in full view yet.
    is_continuous: bool = True  # The previous frame showed one body at the person's position.
    crowded_at: float = NEVER
    occluder_seen_at: float = NEVER  # of a neighbour who is nearer to the camera
    interrupted_at: float = NEVER
    replaced_at: float | None = None
    dominated_at: float | None = None  # since when somebody much nearer is in view


@dataclass
class TrackerState:
    track: Track | None = None
    track_count: int = 0
    searched_at: float = NEVER
    others: list[Box] = field(default_factory=list)


class Detection(NamedTuple):
    person: Person
    appearance: Appearance
    is_at_edge: bool  # partly outside the frame, on the way in or out


class Tracker:
    """Advances `state` by one frame."""

    def __init__(
        self,
        state: TrackerState,
        detector: PersonDetector,
        thresholds: Thresholds,
        image: Pixels,
        exposure: float,
        now: float,
    ) -> None:
        self._state = state
        self._detector = detector
        self._thresholds = thresholds
        self._image = image
        self._exposure = exposure
        self._now = now

    def follow_person(self, touched_at: float) -> Detection | None:
        """The followed person, or None if this frame does not show them. A track may end."""
        state, track = self._state, self._state.track
        if track and (found := self._detect_at_prediction(track)):
            self._search_others(track, found)
            self._extend_track(track, found)
            if not self._has_ended(track, touched_at):
                return found
            track = None
        bodies, logit = self._detector.locate_bodies(self._image)
        if track:
            if found := self._find_person(track, bodies):
                self._search_others(track, found)
                self._extend_track(track, found)
            elif len(bodies) > 1:  # One body alone may be the person's replacement.
                self._set_others(track, track.box, bodies)
            if not self._has_ended(track, touched_at):
                return found
        state.track, state.others = None, []
        found = self._detect_person(bodies[0], -logit) if bodies else None
        if found is None or not (found.person.masks or found.person.too_close):
            return None
        state.track_count += 1
        appearance = found.appearance
        state.track = Track(state.track_count, found.person.body, appearance, appearance, self._now)
        return self._extend_track(state.track, found)

    def is_obstructed(self, track: Track) -> bool:
        """Whether somebody overlaps the person, or was near and may have merged with them."""
        gaps = [_compute_gap(track.box, other) for other in self._state.others]
        nearest = min(gaps, default=1)
        return nearest < -_NEAR_GAP or (self.is_crowded(track) and nearest > 2 * _NEAR_GAP)

    def _detect_person(self, target: Box, min_logit: float | None = None) -> Detection | None:
        if min_logit is None:
            min_logit = self._thresholds.person_present_from
        if (person := self._detector.parse_body(self._image, target, min_logit)) is None:
            return None
        left, right = (person.body[index] / self._image.shape[1] for index in (0, 2))
        centre = (left + right) / 2
        is_at_edge = (left < 0.01 or right > 0.99) and min(centre, 1 - centre) < _EDGE_ZONE
        return Detection(person, Appearance.from_person(person, self._exposure), is_at_edge)

    def _detect_at_prediction(self, track: Track) -> Detection | None:
        """One inference, which is enough for most frames."""
        predicted = self._predict_box(track)
        if not (track.is_continuous and self._is_in_frame(predicted)):
            return None
        found = self._detect_person(predicted)
        is_in_place = found and compute_iou(found.person.body, predicted) >= _MIN_PREDICTED_IOU
        if found is None or not is_in_place:
            return None
        if found.appearance.is_grey != track.reference.is_grey:
            # The camera entered or left its night mode, which changes every appearance.
            track.reference = found.appearance
        return found if self._matches(track, found) else None

    def _is_in_frame(self, box: Box) -> bool:
        return 0 < _get_centre(box) < self._image.shape[1]

    def _find_person(self, track: Track, bodies: list[Box]) -> Detection | None:
        """A body that matches the reference is preferred to one that only has its colours."""
        candidates = []
        for target in self._list_targets(track, bodies):
            if found := self._detect_person(target):
                if self._matches(track, found):
                    return found
                candidates.append(found)
        for found in candidates:
            if self._matches_partly(track, found):
                return found
        # Other colours in a partial view may be due to the light, and count only as an absence.
        is_replaced = any(
            self._has_jumped(track, found) or not self._is_partial(track, found)
            for found in candidates[:1]
        )
        if candidates and self._is_moving(track, candidates[0]):
            return candidates[0]
        if not is_replaced:
            track.replaced_at = None
        elif track.replaced_at is None:
            track.replaced_at = self._now
        track.is_continuous &= is_replaced
        return None

    def _predict_box(self, track: Track) -> Box:
        left, top, right, bottom = track.box
        shift = track.velocity * min(self._now - track.seen_at, _LOST_TIMEOUT)
        return left + shift, top, right + shift, bottom

    def _list_targets(self, track: Track, bodies: list[Box]) -> list[Box]:
        """The boxes at which the person may be, the likeliest first."""
        predicted = self._predict_box(track)
        elapsed = self._now - track.seen_at
        reach = (predicted[3] - predicted[1]) * (_MAX_STEP + _MAX_SPEED * elapsed)
        is_anywhere = track.is_close or self._now - track.interrupted_at < _RECOVERY_DURATION

        def measure_offset(box: Box) -> float:
            return abs(_get_centre(box) - _get_centre(predicted))

        reachable = [box for box in bodies if is_anywhere or measure_offset(box) <= reach]
        targets = sorted(reachable, key=measure_offset)[:_MAX_CANDIDATES]
        # The overview misses a person beside a larger one, and merges people who overlap.
        is_missed = all(compute_iou(box, predicted) < _MIN_PREDICTED_IOU for box in targets)
        if is_missed and self._is_in_frame(predicted):
            targets.insert(0 if self.is_crowded(track) else len(targets), predicted)
        return targets

    def is_crowded(self, track: Track) -> bool:
        return self._now - track.crowded_at < _RECOVERY_DURATION

    def _compute_distance(self, first: Appearance, second: Appearance) -> float:
        """Below 1 if the whole outfit, its upper half or its lower half is unchanged."""
        style, upper, lower = first.compute_distances(second)
        limits = self._thresholds
        return min(style / limits.same_style_below, min(upper, lower) / limits.same_half_below)

    def _is_occluder(self, track: Track, found: Detection) -> bool:
        """Somebody who passes in front looks like the person, suddenly nearer."""
        is_expected = self._now - track.occluder_seen_at < _RECOVERY_DURATION
        height, expected = (box[3] - box[1] for box in (found.person.body, track.box))
        return is_expected and not track.is_close and height > _MAX_GROWTH * expected

    def _matches(self, track: Track, found: Detection) -> bool:
        if self._is_occluder(track, found):
            return False
        distance = self._compute_distance(track.reference, found.appearance)
        is_recovering = self._now - max(track.crowded_at, track.interrupted_at) < _RECOVERY_DURATION
        return distance < (_RECOVERY_TOLERANCE if is_recovering or track.is_close else 1)

    def _is_partial(self, track: Track, found: Detection) -> bool:
        """Whether `found` and the reference show different parts of a body."""
        narrow, wide = sorted((track.reference, found.appearance), key=lambda each: each.width)
        is_rescaled = wide.is_cut_off and wide.width > _COMPARABLE_SCALE * narrow.width
        return (
            is_rescaled or found.is_at_edge or found.person.too_close or track.is_reference_partial
        )

    def _matches_partly(self, track: Track, found: Detection) -> bool:
        if self._is_occluder(track, found) or self._has_jumped(track, found):
            return False
        part, whole = found.appearance, track.reference
        if track.is_reference_partial or part.width * _COMPARABLE_SCALE < whole.width:
            overlap = max(part.compute_palette_overlap(whole), whole.compute_palette_overlap(part))
        else:
            overlap = part.compute_palette_overlap(whole)
        return self._is_partial(track, found) and overlap >= self._thresholds.same_palette_from

    def _has_jumped(self, track: Track, found: Detection) -> bool:
        """Whether a partly visible body became another of about its size, between two frames."""
        is_in_place = compute_iou(found.person.body, track.box) >= _MIN_JUMP_IOU
        is_comparable = track.latest.is_cut_off and track.is_continuous and is_in_place
        if not is_comparable or found.is_at_edge or (found.person.too_close and not track.is_close):
            return False
        style = track.latest.compute_distances(found.appearance).style
        usual_step = max(track.step_distance, self._thresholds.same_style_below)
        return track.replaced_at is not None or style > _JUMP_RATIO * usual_step

    def _is_moving(self, track: Track, found: Detection) -> bool:
        """Whether the body at the predicted position changes over several frames, as in a turn."""
        step = track.latest.compute_distances(found.appearance).style
        neighbouring_step = track.step_distance if track.replaced_at is None else step
        track.latest, track.step_distance = found.appearance, step
        if not track.is_continuous or track.is_at_edge or track.is_close or self.is_crowded(track):
            return False
        # People who overlap or exchange positions also change the appearance over several frames.
        if compute_iou(found.person.body, self._predict_box(track)) < _MIN_JUMP_IOU:
            return False
        distance = track.reference.compute_distances(found.appearance).style
        if distance > _JUMP_RATIO * neighbouring_step:
            return False
        track.reference = found.appearance
        return True

    def _extend_track(self, track: Track, found: Detection) -> Detection:
        person, appearance, is_at_edge = found
        elapsed = max(self._now - track.seen_at, _MIN_FRAME_INTERVAL)
        velocity = (_get_centre(person.body) - _get_centre(track.box)) / elapsed
        track.velocity = (track.velocity + velocity) / 2
        if appearance is not track.latest:
            track.step_distance = track.latest.compute_distances(appearance).style
        scale = _COMPARABLE_SCALE if track.is_close else _CLOSE_SCALE
        is_enlarged = person.is_cut_off and appearance.width > scale * track.reference.width
        # The screen may be beside the camera's view, so a person can leave it on their way there.
        is_nearer = track.is_close or (person.is_cut_off and not track.reference.is_cut_off)
        has_approached = is_enlarged or (is_at_edge and is_nearer)
        track.is_close = person.too_close or (has_approached and not track.is_reference_partial)
        is_growing = person.is_cut_off and appearance.width > 1.04 * track.reference.width
        if track.is_reference_partial:
            track.reference = appearance
            track.is_reference_partial = is_at_edge or track.is_close
        elif not (track.is_close or is_at_edge or is_growing or self.is_obstructed(track)):
            track.reference = track.reference.blend(appearance, _REFERENCE_WEIGHT)
        track.box, track.latest, track.seen_at = person.body, appearance, self._now
        track.is_at_edge, track.is_continuous, track.replaced_at = is_at_edge, True, None
        return found

    def _search_others(self, track: Track, found: Detection) -> None:
        if self._now - self._state.searched_at >= _SEARCH_INTERVAL:
            self._state.searched_at = self._now
            own = found.person.body
            self._set_others(track, own, self._detector.locate_others(self._image, own))

    def _set_others(self, track: Track, own: Box, bodies: list[Box]) -> None:
        height = own[3] - own[1]
        others = [box for box in bodies if box[3] - box[1] >= _MIN_OTHER_HEIGHT * height]
        self._state.others = others
        if neighbours := [box for box in others if _compute_gap(own, box) < 2 * _NEAR_GAP]:
            track.crowded_at = self._now
            if any(box[3] - box[1] > _NEARER_SCALE * height for box in neighbours):
                track.occluder_seen_at = self._now
        # Somebody in the background, or a mannequin, must not keep the mirror from a shopper.
        is_dominated = height < _DISTANT_HEIGHT * len(self._image) and any(
            box[3] - box[1] > _TAKEOVER_SCALE * height for box in others
        )
        if not is_dominated:
            track.dominated_at = None
        elif track.dominated_at is None:
            track.dominated_at = self._now

    def _has_ended(self, track: Track, touched_at: float) -> bool:
        now = self._now
        if track.dominated_at is not None and now - track.dominated_at >= _TAKEOVER_DELAY:
            return True
        is_at_screen = track.is_close or touched_at > track.seen_at
        if track.replaced_at is not None:
            if is_at_screen and now - touched_at < _TOUCH_PRIORITY:
                return False
            if now - track.replaced_at >= _REPLACED_TIMEOUT and not self.is_crowded(track):
                return True
        if is_at_screen:
            return now - max(track.seen_at, touched_at) > _SCREEN_TIMEOUT
        is_occluded = track.seen_at - track.crowded_at < _RECOVERY_DURATION and not track.is_at_edge
        return now - track.seen_at > (_OCCLUDED_TIMEOUT if is_occluded else _LOST_TIMEOUT)


def _get_centre(box: Box) -> float:
    return (box[0] + box[2]) / 2


def _compute_gap(own: Box, other: Box) -> float:
    """The horizontal gap as a fraction of the height of `own`. It is negative for an overlap."""
    return max(other[0] - own[2], own[0] - other[2]) / (own[3] - own[1])
