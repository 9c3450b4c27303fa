"""The kiosk page in headless Chromium, against a running service.

The clock is paused, and page_fakes.js replaces the camera and /v1/mirror, except in the last test.
"""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from uuid import uuid4

import cv2
import httpx
import pytest
from conftest import compose_frame, run_server
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from occasion import Catalog
from occasion.kiosk.messages import MirrorReply
from occasion.runtime.support.table import write_table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")
TIMEOUT_MS = 60_000
expect.set_options(timeout=TIMEOUT_MS)
FAKES = Path(__file__).with_name("page_fakes.js").read_text()
FLAGS = [
    *("--disable-quic", "--disable-background-networking", "--disable-component-update"),
    "--disable-gpu",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
VIEWPORTS = {"landscape": (1920, 1080), "portrait": (1080, 1920), "phone": (390, 844)}
TOKEN = "se+cret"
ANSWER = "Yes, this suits work."
IDLE_HEADLINE = re.compile("^Step in")
CONFIG = """
[shop]
name = "<i>Hem</i> & Co"
logo = "logo.png"
colours = { accent = "#ffe000", background = "#101010" }
"""


@pytest.fixture(scope="module")
def address(scorer, shop, tmp_path_factory):
    directory = tmp_path_factory.mktemp("page")
    rows = [
        [photo.stem, str(photo), f"<b>{photo.stem.replace('-', ' ')}", "S, M", "49 EUR"]
        + [f"https://shop.example/{photo.stem}", "women"]
        for photo in sorted(shop.glob("images/*"))
    ]
    columns = ["sku", "photo", "name", "size", "price", "link", "gender"]
    write_table(directory / "items.csv", columns, rows)
    Catalog.build(scorer, directory).save(directory / "catalog")
    Image.new("RGB", (40, 20)).save(directory / "logo.png")
    (directory / "kiosk.toml").write_text(f'catalog = "catalog"\n{CONFIG}')
    with run_server("--config", directory / "kiosk.toml", "--token", TOKEN) as (address, process):
        # An unread pipe would fill with the request log, and block the service.
        Thread(target=process.stderr.read, daemon=True).start()
        yield address


@pytest.fixture(scope="module")
def replies(address):
    """Mirror replies by name, made of the service's own results and products."""
    result = httpx.post(
        f"{address}/v1/score",
        json={"ids": ["navy-shirt", "black-trousers", "black-pumps"]},
        headers={"Authorization": f"Bearer {TOKEN}"},
        timeout=None,
    ).json()
    shirt, _, pumps = result["items"]
    worn_item = {"name": "beige top", "category": "top", "box": [200, 200, 400, 450]}
    result |= {"answer": ANSWER, "items": [worn_item], "notes": [], "reasons": []}
    nobody = dict.fromkeys(MirrorReply.model_fields) | {
        **dict.fromkeys(["close", "needs_department", "upside_down"], False),
        **{"state": "nobody", "others": [], "suggestions": [], "continuation": "empty"},
    }
    suggestions = [
        {"item": pumps, "replaces": None, "why": "It needs shoes."},
        {"item": shirt, "replaces": "beige top", "why": "It suits work better."},
    ]
    ready = {"state": "ready", "visit": 1, "result": result, "suggestions": suggestions}
    return {"nobody": nobody, "ready": nobody | ready | {"continuation": "visit-1"}}


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@contextmanager
def create_page(playwright, *flags):
    with playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, *flags]) as browser:
        page = browser.new_page(reduced_motion="reduce", locale="en-GB")
        page.set_default_timeout(TIMEOUT_MS)
        yield page


@pytest.fixture(scope="module")
def shared_page(playwright, replies):
    """Each test loads a new document in it, which is much cheaper than a new renderer process."""
    with create_page(playwright) as page:
        page.clock.install(time=0)
        page.clock.pause_at(3600)
        page.add_init_script(f"{{{FAKES}}} fakes.reply = {json.dumps(replies['nobody'])};")
        yield page


class Kiosk:
    def __init__(self, page, address, replies):
        self.page, self._address, self._replies = page, address, replies
        self.headline, self.cards = page.locator("#headline"), page.locator("#products button")
        self.pieces, self.product = page.locator("#pieces li"), page.locator("#product")
        self.work = page.get_by_role("button", name=re.compile("^Work"))

    def open(self, fragment=f"#token={TOKEN}", expect_products=True):
        # A new query forces a navigation. The fake camera's empty stream may block `load`.
        self.page.goto(f"{self._address}/?{uuid4()}{fragment}", wait_until="domcontentloaded")
        if expect_products:
            expect(self.cards.first).to_be_visible()
        return self

    def advance_clock(self, seconds=1):
        self.page.clock.run_for(round(1000 * seconds))

    def skip_time(self, seconds):
        """Unlike `advance_clock`, it fires each timer only once during `seconds`."""
        self.advance_clock(0.5)
        self.page.clock.fast_forward(1000 * seconds)
        self.advance_clock()

    def set_fakes(self, **fields):
        self.page.evaluate("fields => void Object.assign(fakes, fields)", fields)

    def send_reply(self, name, **changes):
        self.set_fakes(reply=MirrorReply(**self._replies[name] | changes).model_dump(mode="json"))
        self.advance_clock()

    def pop_requests(self):
        return self.page.evaluate("fakes.requests.splice(0)")

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def search(self, query):
        self.page.locator("#open-search").click()
        self.page.get_by_role("searchbox").fill(query)
        self.page.keyboard.press("Enter")

    def drop_files(self, *paths):
        """Uses the browser's input pipeline: a scripted event has no directory entries."""
        session = self.page.context.new_cdp_session(self.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": kind, "x": 99, "y": 99, "data": data})


@pytest.fixture
def kiosk(shared_page, address, replies):
    """Fails on an uncaught exception, and on a request to any other origin."""
    errors, urls = [], []
    listeners = {"pageerror": lambda e: errors.append(e), "request": lambda r: urls.append(r.url)}
    for event, listener in listeners.items():
        shared_page.on(event, listener)
    shared_page.set_viewport_size({"width": 960, "height": 540})
    yield Kiosk(shared_page, address, replies)
    for event, listener in listeners.items():
        shared_page.remove_listener(event, listener)
    assert not errors
    assert all(url.startswith((address, f"blob:{address}", "data:")) for url in urls)


@pytest.fixture
def fitting(kiosk):
    """A kiosk whose shopper has a result, and has chosen Work."""
    kiosk.open().send_reply("ready")
    kiosk.work.click()
    kiosk.advance_clock()
    expect(kiosk.headline).to_have_text(ANSWER)
    return kiosk


def expect_pressed(button, is_pressed=True):
    expect(button).to_have_attribute("aria-pressed", str(is_pressed).lower())


def test_idle_screen_shows_branding_and_products_as_text(kiosk):
    page = kiosk.open().page
    expect(kiosk.headline).to_have_text(IDLE_HEADLINE)
    expect(page.locator("#brand")).to_have_text("<i>Hem</i> & Co")
    expect(page.locator("#brand img")).to_have_js_property("naturalWidth", 40)
    expect(kiosk.cards.first).to_have_text(re.compile("^<b>.*€49$"))
    expect(kiosk.cards.first.locator("img")).to_have_js_property("naturalWidth", 240)
    expect(page.locator("html")).to_have_css("background-color", "rgb(16, 16, 16)")
    expect(kiosk.headline).to_have_css("color", re.compile(r"^oklch\(0\.9"))
    kiosk.work.click()
    expect(kiosk.work).to_have_css("background-color", "rgb(255, 224, 0)")
    expect(kiosk.work).to_have_css("color", re.compile(r"^oklch\(0\.1"))


@pytest.mark.parametrize("viewport", VIEWPORTS)
def test_layout_fits_and_stays_put_when_an_answer_arrives(kiosk, replies, viewport):
    page, (width, height) = kiosk.open().page, VIEWPORTS[viewport]
    page.set_viewport_size({"width": width, "height": height})
    page.evaluate("document.fonts.ready")
    targets = [kiosk.work, page.locator("#camera")]
    boxes = [target.bounding_box() for target in targets]
    answer = "Not today: it suits work, but the beige t-shirt is too light for cold weather."
    kiosk.send_reply("ready", result=replies["ready"]["result"] | {"answer": answer})
    expect(kiosk.headline).to_have_text(answer)
    assert [target.bounding_box() for target in targets] == boxes
    assert boxes[0]["height"] >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == width
    if viewport != "phone":
        expect(kiosk.cards.first).to_be_in_viewport(ratio=1)
    kiosk.cards.first.click()
    link, qr_code = page.get_by_role("link"), page.get_by_alt_text("QR code")
    expect(qr_code).to_have_attribute("src", re.compile("^blob:"))
    if viewport == "phone":
        expect(link).to_have_attribute("href", "https://shop.example/black-pumps")
        expect(qr_code).to_be_hidden()
    else:
        expect(qr_code).to_be_in_viewport(ratio=1)
        expect(link).to_have_count(0)


def test_changeover_clears_choices_and_dialogs_and_skips_the_stale_result(fitting):
    page = fitting.page
    fitting.search("dress")
    page.locator("#search-results button").first.click()
    expect(page.get_by_role("dialog")).not_to_have_count(0)
    fitting.set_fakes(delayMs=3000)
    fitting.advance_clock(0.5)
    fitting.send_reply("ready", visit=2)
    fitting.advance_clock(2)  # The first reply of visit 2 has arrived, and the second has not.
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect_pressed(fitting.work, False)
    expect(fitting.headline).not_to_have_text(ANSWER)
    assert not fitting.pop_requests()[-1].keys() & {"occasion", "ids"}
    page.locator("#open-search").click()
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_choice_made_before_stepping_in_is_kept_and_sent(kiosk):
    kiosk.open().advance_clock()
    kiosk.page.get_by_label("Dress code").select_option("black tie")
    kiosk.click_button("Cold")
    kiosk.send_reply("ready")
    assert kiosk.pop_requests()[-1].items() >= {"occasion": "black tie", "weather": "cold"}.items()


def test_change_of_clothes_keeps_the_choice_and_shows_the_improvement(fitting, replies):
    expect(fitting.cards.nth(0)).to_contain_text("To add")
    expect(fitting.cards.nth(1)).to_contain_text("Instead of your beige top")
    change = {"direction": "better", "before": 0.31, "after": 0.789, "text": "Better for work."}
    result = replies["ready"]["result"] | {"items": [{"name": "blazer", "box": [1, 1, 99, 99]}]}
    fitting.send_reply("ready", reading=2, change=change, result=result, suggestions=[])
    expect(fitting.page.locator("#change")).to_have_text("Better for work. From 31% to 78%")
    expect(fitting.page.locator("#garment-tags")).to_have_text("Blazer")
    expect(fitting.page.locator("#products")).not_to_contain_text("beige top")
    expect_pressed(fitting.work)


def test_touch_or_scroll_is_reported_until_a_frame_is_answered(fitting):
    def list_touched_values():
        fitting.advance_clock()
        return [request["touched"] for request in fitting.pop_requests()]

    assert list_touched_values().count("true") == 1  # the tap on Work
    assert set(list_touched_values()) == {"false"}
    fitting.set_fakes(isOffline=True)
    fitting.page.locator("#products").dispatch_event("wheel")
    assert set(list_touched_values()) == {"true"}
    fitting.set_fakes(isOffline=False)
    first, *_, last = list_touched_values()
    assert (first, last) == ("true", "false")


def test_shopper_in_view_keeps_choices_without_a_touch(fitting):
    for _ in range(3):
        fitting.skip_time(40)
    expect_pressed(fitting.work)


def test_followed_person_is_marked_in_the_mirrored_picture_only_among_others(fitting):
    marker, person = fitting.page.locator("#followed"), [0, 96, 200, 864]
    fitting.send_reply("ready", person=person)
    expect(marker).to_be_hidden()
    fitting.send_reply("ready", person=person, others=[[400, 96, 600, 864]])
    box, camera = marker.bounding_box(), fitting.page.locator("#camera").bounding_box()
    assert box["x"] + box["width"] == pytest.approx(camera["width"], abs=1)
    assert box["height"] == pytest.approx(0.8 * camera["height"], abs=1)


@pytest.mark.parametrize("fault", [{"delayMs": 2600}, {"isOffline": True}], ids=["slow", "restart"])
def test_slow_frame_or_restart_changes_nothing(fitting, fault):
    fitting.cards.first.click()
    text = fitting.page.locator("main").inner_text()
    session = fitting.pop_requests()[0]["session"]
    for fields in (fault, {"delayMs": 0, "isOffline": False}):
        fitting.set_fakes(**fields)
        fitting.advance_clock(4)
        assert fitting.page.locator("main").inner_text() == text
        expect(fitting.product).to_be_visible()
    sent = {
        (request["session"], request["header"], request["continuation"], request["occasion"])
        for request in fitting.pop_requests()
    }
    assert sent == {(session, session, "visit-1", "work")}


@pytest.mark.parametrize("fault", [{"delayMs": 99_000}, {"isOffline": True}], ids=["hang", "down"])
def test_long_outage_clears_the_result_and_keeps_the_choice(fitting, fault):
    fitting.set_fakes(**fault)
    fitting.skip_time(10)
    expect(fitting.page.locator("#detail")).to_contain_text("can't reach")
    expect(fitting.page.locator("#garment-tags li")).to_have_count(0)
    fitting.set_fakes(delayMs=0, isOffline=False)
    fitting.skip_time(10)
    expect(fitting.headline).to_have_text(ANSWER)
    expect_pressed(fitting.work)


def test_frozen_camera_clears_picture_and_result_until_frames_resume(fitting):
    page = fitting.page
    fitting.set_fakes(isFrozen=True)
    fitting.advance_clock(2.5)
    expect(page.locator("#camera-title")).to_have_text("The camera has stopped")
    expect(page.locator("#camera")).to_have_js_property("width", 0)
    expect(page.locator("main")).not_to_contain_text(re.compile(f"{ANSWER}|beige top|%", re.I))
    fitting.pop_requests()
    fitting.advance_clock()
    assert not fitting.pop_requests()
    fitting.set_fakes(isFrozen=False)
    fitting.advance_clock()
    expect(fitting.headline).to_have_text(ANSWER)
    expect(page.locator("#camera-notice")).to_be_hidden()


def test_unplugged_camera_is_reported_and_reopened(fitting):
    fitting.page.evaluate("fakes.track.stop(), fakes.track.dispatchEvent(new Event('ended'))")
    expect(fitting.page.locator("#camera-title")).to_contain_text("unplugged")
    fitting.advance_clock(12)
    expect(fitting.headline).to_have_text(ANSWER)


def test_absence_shows_nothing_of_the_shopper_and_one_tap_resumes(fitting):
    page = fitting.page
    fitting.cards.first.click()
    fitting.send_reply("nobody", last_occasion="work")
    expect(fitting.product).to_be_hidden()
    expect(fitting.headline).to_have_text(IDLE_HEADLINE)
    expect(page.locator("main")).not_to_contain_text(re.compile("beige top|%|Continue", re.I))
    fitting.send_reply("ready", visit=2, last_occasion="work")
    expect_pressed(fitting.work, False)
    fitting.click_button("Continue with Work")
    expect_pressed(fitting.work)
    expect(page.locator("#resume")).to_be_hidden()


def test_upside_down_picture_starts_a_new_session(fitting):
    session = fitting.pop_requests()[-1]["session"]
    fitting.send_reply("nobody", upside_down=True)
    request = fitting.pop_requests()[-1]
    assert request["session"] != session and "continuation" not in request


def test_unknown_department_is_asked_for(fitting):
    fitting.send_reply("ready", needs_department=True, suggestions=[])
    expect(fitting.page.locator("#collection-title")).to_have_text("Womenswear or menswear?")
    fitting.click_button("Menswear")
    fitting.advance_clock()
    assert fitting.pop_requests()[-1]["department"] == "men"


def test_grey_frames_are_explained_and_operator_notes_are_not_shown(fitting, replies):
    notes = [{"code": "no-colour", "text": "No colours."}, {"code": "backend-skipped", "text": "x"}]
    fitting.send_reply("ready", result=replies["ready"]["result"] | {"notes": notes})
    expect(fitting.page.locator("#mirror-notes")).to_have_text("No colours.")


def test_product_is_tried_with_worn_clothes_and_leads_to_looks_by_keyboard(fitting, replies):
    page = fitting.page
    fitting.cards.nth(1).focus()
    page.keyboard.press("Enter")
    result = replies["ready"]["result"] | {"answer": "It works."}
    fitting.send_reply("ready", trial={"result": result, "replaces": ["beige top"], "change": None})
    assert fitting.pop_requests()[-1]["ids"] == "navy-shirt"
    expect(page.locator("#trial")).to_contain_text("It works. Instead of your beige top.")
    card = page.locator("#looks button").first
    title = card.locator(".title").inner_text()
    card.press("Enter")
    expect(page.locator("#product-title")).to_have_text(title)
    expect(page.locator("#trial")).not_to_contain_text("It works.")
    page.keyboard.press("Escape")
    expect(fitting.cards.nth(1)).to_be_focused()


def test_withdrawn_product_is_reported_and_the_mirror_continues(fitting):
    fitting.set_fakes(withdrawnId="black-pumps")
    fitting.cards.first.click()
    fitting.advance_clock()
    expect(fitting.page.locator("#trial")).to_contain_text("no longer available")
    assert "ids" not in fitting.pop_requests()[-1]
    expect(fitting.headline).to_have_text(ANSWER)


def test_product_replaces_an_own_piece_until_it_is_removed(kiosk, outfit):
    page = kiosk.open().page
    kiosk.click_button("Womenswear")
    kiosk.drop_files(*outfit[3:])  # a shirt and trousers
    expect(kiosk.pieces.last).to_contain_text(re.compile("[a-z] trousers"))
    expect(kiosk.cards.first).to_contain_text(re.compile("To add.*(pumps|trainers)"))
    kiosk.search("red shorts")
    page.locator("#search-results button", has_text="red shorts").click()
    expect(page.locator("#trial")).to_contain_text(re.compile(r"Instead of your \w+ trousers"))
    expect(page.locator("#trial-answer")).to_contain_text("shoes")
    with page.expect_response("**/v1/advice") as response:
        kiosk.click_button("Add to my pieces")
    items = response.value.json()["result"]["items"]
    assert [item["id"] for item in items] == ["shirt.jpg", "red-shorts"]
    expect(kiosk.pieces.nth(1)).to_contain_text("set aside")
    kiosk.click_button("Remove <b>red shorts")
    expect(kiosk.pieces.nth(1)).not_to_contain_text("set aside")
    expect(page.get_by_role("button", name="Remove trousers.jpg")).to_be_focused()


def test_search_shows_its_notes_and_leaves_the_suggestions(fitting):
    page = fitting.page
    with page.expect_response("**/v1/search") as response:
        fitting.search("red trousres xyzzy")
    notes = " ".join(note["text"] for note in response.value.json()["notes"])
    assert "trousers" in notes and "xyzzy" in notes
    expect(page.locator("#search-status")).to_have_text(notes)
    expect(page.locator("#search-results li").first).to_contain_text("red")
    page.locator("#close-search").click()
    expect(fitting.cards.nth(1)).to_contain_text("Instead of your beige top")


def test_search_reports_an_outage_and_is_repeated(kiosk):
    page = kiosk.open().page
    page.route("**/v1/search", lambda route: route.fulfill(status=502, body="<html>"), times=1)
    kiosk.search("red dress")
    expect(page.locator("#search-status")).to_have_text(re.compile("^We can't reach.*again…$"))
    kiosk.advance_clock(2)
    expect(page.locator("#search-results li").first).to_contain_text("red dress")
    expect(page.locator("#search-status")).to_be_empty()


def test_bad_file_is_marked_and_the_others_are_scored(kiosk, outfit, tmp_path):
    (tmp_path / "<b>cv.pdf").write_text("%PDF")
    kiosk.open().drop_files(outfit[1], tmp_path / "<b>cv.pdf", outfit[4])
    expect(kiosk.work).to_contain_text("%")
    expect(kiosk.page.get_by_role("alert")).to_have_count(1)
    expect(kiosk.pieces).to_have_text([re.compile(text) for text in (" blazer", "<b>cv", " trous")])
    expect(kiosk.pieces.nth(1).get_by_role("alert")).to_contain_text("Cannot read <b>cv.pdf")
    remove_button = kiosk.page.get_by_role("button", name="Remove blazer.jpg")
    expect(remove_button).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(remove_button).to_have_css("color", "rgb(17, 17, 17)")


def test_deleted_file_is_no_outage(kiosk, outfit, tmp_path):
    directory = shutil.copytree(Path(outfit[0]).parent, tmp_path / "photos")
    kiosk.open().drop_files(directory)
    expect(kiosk.pieces).to_have_count(5)
    shutil.rmtree(directory)
    kiosk.work.click()
    expect(kiosk.headline).to_contain_text("suits work")
    kiosk.page.evaluate("File.prototype.arrayBuffer = async () => { throw new DOMException(); }; 0")
    kiosk.drop_files(outfit[0])
    expect(kiosk.page.get_by_role("alert")).to_contain_text("bag.jpg was moved or deleted")
    expect(kiosk.headline).to_contain_text("suits work")


def test_photos_outlast_the_picker_and_scrolling_but_not_an_idle_minute(kiosk, outfit):
    page = kiosk.open().page
    kiosk.drop_files(outfit[0])
    expect(kiosk.pieces).to_have_count(1)
    with page.expect_file_chooser() as chooser:
        kiosk.click_button("Add photos")
    page.clock.fast_forward(90_000)
    chooser.value.set_files(outfit[1])
    expect(kiosk.pieces).to_have_count(2)
    for _ in range(2):
        page.clock.fast_forward(40_000)
        page.locator("#pieces").dispatch_event("wheel")
    expect(kiosk.pieces).to_have_count(2)
    kiosk.search("dress")
    page.clock.fast_forward(61_000)
    expect(kiosk.pieces).to_have_count(0)
    expect(page.get_by_role("dialog")).to_have_count(0)


@pytest.mark.parametrize(
    ("error", "remedy"),
    [("pending", "Choose Allow"), ("NotAllowedError", "settings"), ("NotReadableError", "Close")],
)
def test_camera_problem_says_what_to_do(kiosk, error, remedy):
    kiosk.open().set_fakes(cameraError=error)
    kiosk.click_button("My pieces")
    kiosk.click_button("Mirror")
    kiosk.advance_clock(3)
    expect(kiosk.page.locator("#camera-help")).to_contain_text(remedy)


def test_service_without_mirror_or_catalogue_opens_on_my_pieces(kiosk):
    def remove_features(route):
        route.fulfill(json=route.fetch().json() | {"worn": False, "catalog": 0})

    kiosk.page.route("**/v1/info", remove_features, times=1)
    page = kiosk.open(expect_products=False).page
    expect(kiosk.headline).to_contain_text("What are you thinking of wearing?")
    expect(page.get_by_role("navigation").get_by_role("button")).to_have_text(["My pieces"])


def test_missing_or_wrong_token_is_asked_for(kiosk):
    page = kiosk.open(fragment="", expect_products=False).page
    for title, token in [("needs its access token", "guess"), ("token is wrong", TOKEN)]:
        expect(page.get_by_role("heading")).to_contain_text([title])
        page.get_by_label("Access token").fill(token)
        page.keyboard.press("Enter")
    expect(kiosk.cards.first).to_be_visible()


def test_person_on_the_browsers_camera_gets_an_answer(playwright, address, people, tmp_path):
    frame = compose_frame((cv2.resize(people[0], None, fx=1.5, fy=1.5), 420))
    (video := tmp_path / "camera.mjpeg").write_bytes(cv2.imencode(".jpg", frame)[1].tobytes())
    flags = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with create_page(playwright, *flags, f"--use-file-for-fake-video-capture={video}") as page:
        page.goto(f"{address}/#token={TOKEN}")
        expect(page.locator("#garment-tags li:visible").first).to_be_attached()
        page.get_by_role("button", name=re.compile("^Sport")).click()
        expect(page.locator("#headline")).to_contain_text("sport")
        page.locator("#open-search").click()
        page.locator("#search-results button").first.click()
        expect(page.locator("#trial-answer")).to_contain_text("sport")
