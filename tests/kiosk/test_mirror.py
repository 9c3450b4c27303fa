"""The mirror's state logic, on drawn figures and a detector that segments them by colour."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from occasion import Catalog, OccasionError
from occasion.kiosk.messages import MAX_CONTINUATION_LENGTH, MirrorRequest, compare_results
from occasion.kiosk.sessions import Sessions
from occasion.runtime.images.pixels import compute_iou, expand_box, get_full_box, get_size
from occasion.runtime.scorer import get_pipeline
from occasion.runtime.worn.detector import Person
from occasion.runtime.worn.frames import guess_close_up, is_monochrome
from occasion.runtime.worn.silhouettes import compute_mask_box, split_bodies

WALL, SKIN = 200, (120, 150, 215)
NAVY, CHARCOAL, RED, GREEN = (70, 35, 25), (45, 45, 48), (40, 35, 190), (70, 135, 45)
FRAME_INTERVAL = 0.2


def create_figure(top=NAVY, bottom=NAVY, x=320, height=280):
    return SimpleNamespace(top=top, bottom=bottom, x=x, height=height)


def draw_frame(*figures):
    frame = np.full((360, 640, 3), WALL, np.uint8)
    for figure in sorted(figures, key=lambda each: each.height):
        for colour, left, top, right, bottom in (
            (SKIN, -0.05, 0, 0.05, 0.16),
            (figure.top, -0.14, 0.16, 0.14, 0.55),
            (figure.bottom, -0.1, 0.55, 0.1, 1),
        ):
            corners = np.array([[left, top], [right, bottom]]) * figure.height + (figure.x, 30)
            cv2.rectangle(frame, *corners.astype(int).tolist(), colour, -1)
    return frame


class ColourDetector:
    """The interface of `PersonDetector`. All that differs from the wall is a person."""

    def __init__(self):
        self.call_count = 0

    def segment_bodies(self, image, view):
        self.call_count += 1
        picture = image[view[1] : view[3], view[0] : view[2]]
        bodies = split_bodies((picture != WALL).any(axis=2), gap=1)
        return picture, [(compute_mask_box(view, body), body) for body in bodies]

    def locate_bodies(self, image):
        return [box for box, _ in self.segment_bodies(image, get_full_box(image))[1]], 9

    def locate_others(self, image, known):
        return [box for box in self.locate_bodies(image)[0] if compute_iou(box, known) < 0.25]

    def is_upside_down(self, image, person):
        return False

    def parse_body(self, image, target, min_logit):
        view = expand_box(target, 0.06, get_size(image))
        picture, bodies = self.segment_bodies(image, view)
        if not bodies:
            return None
        box, body = max(bodies, key=lambda pair: compute_iou(pair[0], target))
        rows = np.arange(len(body))[:, None] + view[1]
        neck, waist = (box[1] + fraction * (box[3] - box[1]) for fraction in (0.17, 0.56))
        masks = {"top": body * ((neck < rows) & (rows < waist)), "bottom": body * (rows > waist)}
        colours = [picture[mask > 0].mean(axis=0) for mask in masks.values()]
        outputs = {"style": np.sin(np.outer(colours, np.arange(1, 6) / 12)).ravel()}
        is_cut_off = box[3] >= len(image)
        too_close = is_cut_off and box[2] - box[0] > 200
        is_grey = is_monochrome(picture)
        return Person(picture, view, masks, outputs, box, body, is_cut_off, too_close, is_grey)


class Page:
    """Sends frames as the kiosk's page does."""

    def __init__(self, pipeline):
        self.pipeline = pipeline
        self.catalog = self.reply = None
        self.seconds = 0
        self.restart_service()

    def restart_service(self):
        self.sessions = Sessions(self.pipeline)

    def send_frame(self, frame, **fields):
        self.seconds += FRAME_INTERVAL
        fields.setdefault("continuation", self.reply and self.reply.continuation)
        request = MirrorRequest(session="page", timestamp=self.seconds, **fields)
        self.reply = self.sessions.process_frame(frame, request, self.catalog)
        return self.reply

    def show(self, *figures, seconds=1.2, **fields):
        """The replies while `figures` stand in view."""
        frame = draw_frame(*figures)
        return [self.send_frame(frame, **fields) for _ in range(round(seconds / FRAME_INTERVAL))]


@pytest.fixture
def page(scorer, monkeypatch):
    monkeypatch.setattr(get_pipeline(scorer).worn, "detector", ColourDetector())
    return Page(get_pipeline(scorer))


@pytest.fixture(scope="module")
def catalog(scorer, womenswear_feed):
    return Catalog.build(scorer, womenswear_feed)


def get_names(reply):
    return [item["name"] for item in reply.result["items"]]


def get_summary(reply):
    return reply.state, reply.visit, reply.track, reply.reading, reply.result["suits"]


@pytest.mark.parametrize("gap", [0, 0.6, 3])
def test_a_successor_in_similar_clothes_gets_a_new_visit_and_reading(page, gap):
    first = page.show(create_figure(), occasion="dating")[-1]
    page.show(seconds=gap, occasion="dating")
    replies = page.show(create_figure(CHARCOAL, CHARCOAL), seconds=1.6)
    assert first.state == replies[-1].state == "ready" and replies[-1].visit != first.visit
    assert all(reply.reading != first.reading for reply in replies[2:])
    assert all(reply.person is None for reply in replies if reply.reading == first.reading)
    assert replies[-1].change is None


def test_a_changed_top_is_read_within_two_seconds_and_compared_in_the_same_visit(page):
    before = page.show(create_figure(), occasion="work")[-1]
    replies = page.show(create_figure(top=RED), seconds=2, occasion="work")
    assert {(reply.state, reply.visit) for reply in replies} == {("ready", before.visit)}
    after = replies[-1]
    assert after.reading == before.reading + 1 and get_names(after)[0].startswith("red")
    assert before.change is None and after.change.after == after.result["suitability"]
    assert after.change.before == pytest.approx(before.result["suitability"])
    assert "for work" in after.change.text


@pytest.mark.parametrize(
    ("after", "occasion", "expected"),
    [(0.7, "work", "better"), (0.3, "work", "worse"), (0.52, "work", "same"), (0.7, None, "worse")],
)
def test_a_change_compares_suitability_or_else_compatibility(after, occasion, expected):
    old, new = (SimpleNamespace(suitability=p, compatibility=1 - p) for p in (0.5, after))
    assert compare_results(old, new, occasion).direction == expected


def test_an_outfit_that_changes_over_many_frames_stays_with_its_track(page):
    before = page.show(create_figure())[-1]
    for step in range(1, 6):  # as while the shopper turns around
        colour = (70, 35 + 25 * step, 25 + 35 * step)
        page.show(create_figure(colour, colour), seconds=FRAME_INTERVAL)
    assert page.show(create_figure(colour, colour))[-1].visit == before.visit


@pytest.mark.parametrize("offset", [-90, 90])
def test_a_changing_body_off_the_predicted_position_does_not_inherit_the_track(page, offset):
    before = page.show(create_figure())[-1]
    page.show(create_figure(GREEN, GREEN), seconds=FRAME_INTERVAL)  # as while two people overlap
    replies = page.show(create_figure(RED, RED, x=320 + offset), seconds=1.6)
    assert replies[-1].state == "ready" and replies[-1].visit != before.visit
    assert all(reply.person is None for reply in replies if reply.reading == before.reading)


def test_the_reading_holds_while_the_shopper_is_at_the_screen(page):
    before = page.show(create_figure())[-1]
    near = page.show(create_figure(height=900), seconds=4)
    assert near[-1].close and near[-1].result["items"][0]["box"] is None
    hidden = [reply for _ in range(2) for reply in page.show(seconds=7) + page.show(touched=True)]
    back = page.show(create_figure(x=280), seconds=2)
    assert all(get_summary(reply) == get_summary(before) for reply in near + hidden + back)
    assert not back[-1].close and back[-1].result["items"][0]["box"]


def test_a_shopper_who_leaves_from_the_screen_is_forgotten(page):
    page.show(create_figure())
    page.show(create_figure(height=900), touched=True)
    assert page.show(seconds=10.4)[-1].visit is None


def test_a_close_stranger_does_not_get_the_held_reading(page):
    before = page.show(create_figure())[-1]
    after = page.show(create_figure(RED, RED, height=900), seconds=1.6)[-1]
    assert after.state == "step-back" and after.visit != before.visit


def test_choices_made_at_the_screen_first_last_when_the_shopper_steps_back(page):
    tapped = page.show(seconds=0.2, touched=True)[-1]
    assert tapped.state == "nobody" and tapped.visit is not None
    assert page.show(create_figure(height=900), seconds=3)[-1].state == "step-back"
    back = page.show(create_figure())[-1]
    assert (back.state, back.visit) == ("ready", tapped.visit)


def test_a_touch_that_nobody_follows_expires(page):
    page.show(seconds=0.2, touched=True)
    assert page.show(seconds=10.4)[-1].visit is None


@pytest.mark.parametrize("height", [220, 300])
def test_the_track_stays_with_the_shopper_while_somebody_passes_and_joins(page, height):
    before = page.show(create_figure())[-1]
    replies = []
    for x in [*range(40, 410, 30), *[410] * 10]:
        replies += page.show(create_figure(), create_figure(RED, GREEN, x, height), seconds=0.2)
    assert all(get_summary(reply) == get_summary(before) for reply in replies)
    assert compute_iou(replies[-1].person, before.person) > 0.9
    assert [box[0] > before.person[2] for box in replies[-1].others] == [True]


def test_a_distant_figure_does_not_keep_the_mirror_from_a_shopper(page):
    mannequin = create_figure(RED, RED, x=150, height=150)
    before = page.show(mannequin)[-1]
    after = page.show(mannequin, create_figure(x=400), seconds=4)[-1]
    assert after.state == "ready" and after.visit != before.visit and after.person[0] > 300


def test_after_an_absence_only_the_last_occasion_is_offered(page):
    before = page.show(create_figure(), occasion="work")[-1]
    absent = page.show(seconds=2, occasion="work")[-1]
    assert (absent.state, absent.visit, absent.result) == ("nobody", None, None)
    assert absent.last_occasion is None
    back = page.show(create_figure(top=RED))[-1]
    assert back.visit != before.visit and back.change is None and back.last_occasion == "work"
    assert page.show(create_figure(top=RED), occasion="work")[-1].last_occasion is None
    page.seconds += 61
    assert page.show(create_figure(top=RED))[-1].last_occasion == "work"
    page.seconds += 600
    assert page.show(create_figure(top=RED))[-1].last_occasion is None


def test_a_slow_frame_and_a_restart_change_nothing(page, catalog):
    page.catalog, choices = catalog, {"occasion": "work", "department": "women"}
    page.show(create_figure(), **choices)
    before = page.show(create_figure(top=RED), **choices)[-1]
    page.seconds += 2.6
    assert get_summary(page.show(create_figure(RED, x=450), **choices)[0]) == get_summary(before)
    page.restart_service()
    page.seconds += 8
    after = page.show(create_figure(top=RED), **choices)[0]
    assert before.change and before.advice_text
    assert after.model_dump(exclude={"continuation"}) == before.model_dump(exclude={"continuation"})


def test_a_visit_works_when_every_frame_reaches_another_replica(page):
    for _ in range(6):
        page.restart_service()
        reply = page.send_frame(draw_frame(create_figure()))
    assert (reply.state, reply.visit) == ("ready", 1)


def test_an_unusable_continuation_starts_another_visit(page):
    before = page.show(create_figure())[-1]
    for damaged in (
        before.continuation[:-9],
        before.continuation.replace('"count":1', '"count":2'),
    ):
        page.restart_service()
        reply = page.send_frame(draw_frame(create_figure()), continuation=damaged)
        assert reply.state == "looking" and reply.visit not in (None, 1, 2, 3)


def test_a_continuation_has_nothing_from_above_the_neck(page):
    frames = [draw_frame(create_figure()) for _ in range(2)]
    frames[1][35:65, 310:330] = 10, 220, 90
    continuations = []
    for frame in frames:
        other = Page(page.pipeline)
        continuations.append([other.send_frame(frame) for _ in range(6)][-1].continuation)
    assert continuations[0] == continuations[1]
    assert len(continuations[0]) < MAX_CONTINUATION_LENGTH / 6 and continuations[0].isascii()


def test_a_static_frame_runs_no_network(page):
    page.show(create_figure())
    call_count = page.pipeline.worn.detector.call_count
    assert page.show(create_figure(), seconds=5)[-1].state == "ready"
    assert page.pipeline.worn.detector.call_count == call_count


def test_grey_frames_name_no_colours_and_say_why(page):
    before = page.show(create_figure(RED, GREEN))[-1]
    grey = cv2.cvtColor(draw_frame(create_figure(RED, GREEN)), cv2.COLOR_BGR2GRAY)
    replies = [page.send_frame(np.dstack([grey] * 3)) for _ in range(8)]
    colours = page.pipeline.manifest.traits["colour"]
    assert get_names(before)[0].startswith("red")
    assert not any(name.startswith(colours) for name in get_names(replies[-1]))
    assert replies[-1].result["notes"][0]["code"] == "no-colour" and replies[-1].change is None
    assert "no-colour" not in json.dumps(before.result)
    assert replies[-1].visit == before.visit


def test_an_unknown_department_is_asked_for_before_any_suggestion(
    page, scorer, womenswear_feed, monkeypatch
):
    shared = page.pipeline.outfit_scorer.decoder
    monkeypatch.setattr(shared, "thresholds", shared.thresholds.replace(worn_menswear_log_odds=0))
    page.catalog = Catalog.build(scorer, womenswear_feed)
    decoder = page.pipeline.worn.decoder
    compute_probabilities = decoder.compute_probabilities
    monkeypatch.setattr(
        decoder,
        "compute_probabilities",
        lambda outputs: compute_probabilities(outputs | {"department": 0 * outputs["department"]}),
    )
    asked = page.show(create_figure(), occasion="work")[-1]
    assert asked.needs_department and asked.department is None and not asked.suggestions
    chosen = page.show(create_figure(), occasion="work", department="Womenswear")[0]
    assert not chosen.needs_department and chosen.department == "women" and chosen.suggestions


def test_suggestions_follow_filters_and_products_can_be_tried_on(page, catalog):
    page.catalog, choices = catalog, {"occasion": "work", "department": "women"}
    page.show(create_figure(), **choices)
    reply = page.show(create_figure(), where=["price<15"], ids=["red-shirt"], **choices)[0]
    assert {each.item["id"].split("-")[0] for each in reply.suggestions} == {"black"}
    assert reply.trial.replaces == get_names(reply)[:1]
    assert reply.trial.change.after == reply.trial.result["suitability"]
    with pytest.raises(OccasionError, match="absent"):
        page.show(create_figure(), ids=["absent"])


@given(st.integers(70, 200), st.integers(230, 320))
def test_two_people_are_split_whether_or_not_they_touch(distance, height):
    frame = draw_frame(create_figure(x=200), create_figure(x=200 + distance, height=height))
    assert len(split_bodies((frame != WALL).any(axis=2), gap=15)) == 2


def test_a_raised_arm_does_not_split_a_person():
    mask = (draw_frame(create_figure()) != WALL).any(axis=2)
    mask[5:90, 355:368] = True
    assert len(split_bodies(mask, gap=1)) == 1


@given(st.integers(120, 520))
def test_the_guessed_close_up_contains_a_person_in_a_plain_room(x):
    left, _, right, _ = guess_close_up(draw_frame(create_figure(x=x)))
    assert left < x - 40 and x + 40 < right < left + 240
    assert guess_close_up(draw_frame()) is None


def test_a_tinted_night_picture_is_monochrome_and_a_person_in_black_is_not():
    picture = draw_frame(create_figure((30, 30, 30), (30, 30, 30)))[:, 250:390]
    tinted = (picture.mean(axis=2, keepdims=True) * (1.1, 0.9, 1.15)).astype(np.uint8)
    assert is_monochrome(tinted) and not is_monochrome(picture)
