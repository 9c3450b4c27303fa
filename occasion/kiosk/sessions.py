"""The mirrors that the service keeps, one for each page that sends it frames."""

import secrets
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from occasion import __version__
from occasion.kiosk.continuation import decode_state, encode_state
from occasion.kiosk.messages import (
    Change,
    MirrorReply,
    MirrorRequest,
    Trial,
    compare_results,
    list_suggestions,
)
from occasion.kiosk.mirror import MAX_FRAME_GAP, Mirror, MirrorState
from occasion.kiosk.visit import Visit, Visits
from occasion.runtime.catalog.catalog import Catalog
from occasion.runtime.catalog.departments import parse_department
from occasion.runtime.catalog.filters import parse_where
from occasion.runtime.catalog.reading import compute_model_identity
from occasion.runtime.catalog.suggestions import Advice
from occasion.runtime.images.photos import Item, Photo
from occasion.runtime.outfit.encoded import Encoded
from occasion.runtime.outfit.question import Question
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.result import Result

_MAX_SESSIONS = 32
_MAX_FIRST_VISIT = 2**30

Value = TypeVar("Value")


class Session:
    def __init__(self, pipeline: Pipeline, identity: str) -> None:
        self.used_at = time.monotonic()
        self._pipeline = pipeline
        self._identity = identity
        self._mirror = Mirror(pipeline)
        self._continuation: str | None = None  # of the latest reply
        self._cache: dict[str, tuple[object, Any]] = {}
        self._lock = threading.Lock()

    def process_frame(
        self, frame: Photo, request: MirrorRequest, catalog: Catalog | None
    ) -> MirrorReply:
        question = self._pipeline.outfit_scorer.parse_question(request.occasion, request.weather)
        department = parse_department(request.department) if request.department else None
        timestamp = time.time() if request.timestamp is None else request.timestamp
        with self._lock:
            self._restore_state(request.continuation)
            mirror, state = self._mirror, self._mirror.state
            state.visits.record_occasion(request.occasion)
            frame_state = mirror.process_frame(frame, timestamp, request.touched)
            result = mirror.build_result(frame_state, question)
            visit, track = state.visits.current, state.tracker.track
            is_ready = frame_state.state == "ready"
            advice = change = trial = None
            if is_ready and visit and result and frame_state.garments:
                change = self._compare_readings(result, question)
                if catalog is not None:
                    advice = self._get_advice(catalog, frame_state.garments, request, visit)
                    trial = self._try_products(catalog, frame_state.garments, request, result)
            needs_department = advice is not None and _lacks_department(advice)
            if needs_department:
                advice = None
            self._continuation = encode_state(state, self._identity)
            return MirrorReply(
                state=frame_state.state,
                visit=visit.number if visit else None,
                track=track.number if track else None,
                person=frame_state.person,
                others=list(frame_state.others),
                close=frame_state.is_close,
                reading=state.readings.count if is_ready else None,
                result=result.to_dict() if result else None,
                change=change,
                advice_text=advice.text if advice else None,
                suggestions=list_suggestions(advice) if advice else [],
                trial=trial,
                department=department or (advice.department if advice else None),
                needs_department=needs_department,
                last_occasion=state.visits.get_resumable_occasion(state.clock),
                upside_down=state.orientation.is_upside_down,
                continuation=self._continuation,
            )

    def _restore_state(self, continuation: str | None) -> None:
        """The client's state has priority: it may have missed a reply, or used another replica."""
        if continuation is None or continuation == self._continuation:
            return
        state = decode_state(continuation, self._identity)
        if state is None and self._continuation is None:
            # The new visit must not have the number of the one that the client shows.
            state = MirrorState(visits=Visits(count=secrets.randbelow(_MAX_FIRST_VISIT)))
        if state is not None:
            self._mirror, self._cache = Mirror(self._pipeline, state), {}

    def _get_cached(self, name: str, key: object, compute: Callable[[], Value]) -> Value:
        """The value is computed again when `key` or the reading changes."""
        key = key, self._mirror.state.readings.count
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = key, compute()
        return self._cache[name][1]

    def _compare_readings(self, result: Result, question: Question) -> Change | None:
        if (previous := self._mirror.state.readings.previous) is None:
            return None

        def compute_change() -> Change | None:
            garments = previous.to_encoded(self._pipeline.worn.decoder)
            before = self._pipeline.outfit_scorer.build_result(garments, question)
            return compare_results(
                before, result, question.format_occasion(self._pipeline.manifest)
            )

        return self._get_cached("change", question, compute_change)

    def _get_advice(
        self, catalog: Catalog, garments: Encoded, request: MirrorRequest, visit: Visit
    ) -> Advice:
        def query_catalog(department: str | None) -> Advice:
            where = parse_where(request.where)
            return catalog.get_advice(
                garments,
                request.occasion,
                where=where,
                weather=request.weather,
                department=department,
            )

        def compute_advice() -> Advice:
            advice = query_catalog(request.department or None)
            if _lacks_department(advice) and visit.department:  # Earlier clothes showed it.
                return query_catalog(visit.department)
            if not request.department:
                visit.department = advice.department
            return advice

        key = catalog, request.occasion, request.weather, request.department, request.where
        return self._get_cached("advice", key, compute_advice)

    def _try_products(
        self, catalog: Catalog, garments: Encoded, request: MirrorRequest, result: Result
    ) -> Trial | None:
        def compute_trial() -> Trial:
            # The lookup rejects an unknown id, which would otherwise be opened as a path.
            products = [Item(str(catalog[product].id)) for product in request.ids]
            tried = catalog.try_on(garments, products, request.occasion, weather=request.weather)
            question = self._pipeline.outfit_scorer.parse_question(request.occasion)
            occasion = question.format_occasion(self._pipeline.manifest)
            return Trial(
                result=tried.result.to_dict(),
                replaces=[str(item.name) for item in tried.removed],
                change=compare_results(result, tried.result, occasion),
            )

        key = catalog, request.occasion, request.weather, request.ids
        return self._get_cached("trial", key, compute_trial) if request.ids else None


def _lacks_department(advice: Advice) -> bool:
    return any(note.code == "unknown-department" for note in advice.notes)


class Sessions:
    """Thread-safe. A session that was evicted resumes from its next request's `continuation`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._sessions: dict[str, Session] = {}  # the least recently used first
        self._lock = threading.Lock()

    def __len__(self) -> int:
        with self._lock:
            return len(self._get_live_sessions())

    def process_frame(
        self, frame: Photo, request: MirrorRequest, catalog: Catalog | None = None
    ) -> MirrorReply:
        with self._lock:
            live = self._get_live_sessions()
            session = live.pop(request.session, None) or Session(self._pipeline, self._identity)
            session.used_at = time.monotonic()
            kept = list(live.items())[1 - _MAX_SESSIONS :]
            self._sessions = dict([*kept, (request.session, session)])
        return session.process_frame(frame, request, catalog)

    @cached_property
    def _identity(self) -> str:
        return f"{__version__} {compute_model_identity(self._pipeline.model)}"

    def _get_live_sessions(self) -> dict[str, Session]:
        now = time.monotonic()
        return {name: s for name, s in self._sessions.items() if now - s.used_at < MAX_FRAME_GAP}
