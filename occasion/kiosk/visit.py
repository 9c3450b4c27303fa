"""The visit: the session to which a shopper's choices belong. A track or a touch starts it."""

from dataclasses import dataclass

from occasion.kiosk.tracking import NEVER

_CLAIM_TIMEOUT = 10.0  # seconds after a touch, in which whoever steps in takes over its visit
_RESUME_TIMEOUT = 600.0  # seconds for which the last visit's occasion is offered


@dataclass
class Visit:
    number: int
    track: int | None  # None until somebody is seen
    occasion: str | None = None
    has_chosen: bool = False  # an occasion, even if it was cleared since
    department: str | None = None  # the first that the clothes showed


@dataclass
class Visits:
    current: Visit | None = None
    count: int = 0
    touched_at: float = NEVER
    last_occasion: str | None = None
    ended_at: float = NEVER  # of the visit that chose `last_occasion`

    def record_occasion(self, occasion: str | None) -> None:
        if self.current:
            self.current.occasion = occasion
            self.current.has_chosen |= occasion is not None

    def follow_track(self, track: int | None, now: float) -> None:
        visit = self.current
        if visit and visit.track is None and now - self.touched_at <= _CLAIM_TIMEOUT:
            visit.track = track
            return
        if visit and track is not None and visit.track == track:
            return
        if visit and visit.occasion:
            self.last_occasion, self.ended_at = visit.occasion, now
        self.current = None
        if track is not None or self.touched_at == now:
            self.count += 1
            self.current = Visit(self.count, track)

    def get_resumable_occasion(self, now: float) -> str | None:
        is_undecided = self.current and not self.current.has_chosen
        return (
            self.last_occasion if is_undecided and now - self.ended_at < _RESUME_TIMEOUT else None
        )
