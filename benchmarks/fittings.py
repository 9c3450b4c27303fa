"""Videos of fittings, composed from masked photos of people in front of one drawn room."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from occasion.data.people import MaskedPerson, read_people
from occasion.runtime.worn.detector import FIRST_GARMENT

WIDTH, HEIGHT = 640, 360  # The photos have 320 pixels, and the mirror halves a 720p frame.
FRAME_RATE = 5
HORIZON = 0.3  # A point at the camera's height stays on this row, as a fraction of HEIGHT.
LEFT, RIGHT = -0.15, 1.15  # positions out of view, as fractions of WIDTH
CATEGORIES = ("outerwear", "top", "all-body", "bottom", "shoes", "bag", "accessory")
TOP_COLOURS = {
    "red": (40, 35, 190),
    "green": (70, 135, 45),
    "blue": (190, 90, 35),
    "yellow": (50, 205, 235),
    "white": (235, 235, 235),
    "black": (32, 30, 30),
}


@dataclass(frozen=True)
class Sprite:
    pixels: np.ndarray  # BGR
    regions: np.ndarray  # as in `MaskedPerson`
    department: str | None

    @classmethod
    def from_person(cls, person: MaskedPerson) -> "Sprite":
        left, top, right, bottom = person.box
        box = left - 16, top, right + 16, bottom  # with room for a jacket
        pixels = np.asarray(person.image.crop(box))[..., ::-1].copy()
        department = person.photo.outfit.attributes.get("department")
        return cls(pixels, np.asarray(person.regions.crop(box)), department)

    def get_mask(self, *categories: str) -> np.ndarray:
        return np.isin(self.regions, [FIRST_GARMENT + CATEGORIES.index(c) for c in categories])

    def get_fraction(self, category: str) -> float:
        return self.get_mask(category).sum() / np.count_nonzero(self.regions)

    def wears_jacket(self) -> bool:
        """Neither a long coat nor a stole."""
        _, _, width, height = cv2.boundingRect(self.get_mask("outerwear").view(np.uint8))
        is_large = 0.3 < self.get_fraction("outerwear") < 0.5
        return is_large and 0.3 < height / len(self.regions) < 0.5 and width < height

    def get_colour(self, *categories: str) -> np.ndarray:
        return np.median(self.pixels[self.get_mask(*categories or CATEGORIES[:4])], axis=0)


class Cast:
    """The full-length people of one split, grouped by the parts that they can play."""

    def __init__(self, data: Path, split: str) -> None:
        sprites = map(Sprite.from_person, read_people(data / "people", split, CATEGORIES))
        self.everyone = [
            s
            for s in sprites
            if s.get_fraction("shoes") > 0.01
            and s.get_fraction("bottom") + s.get_fraction("all-body") > 0.05
            and s.regions.shape[1] - 32 < 0.5 * len(s.regions)
        ]
        self.dark = [s for s in self.everyone if s.get_colour().max() < 60]
        self.in_tops = [
            s
            for s in self.everyone
            if s.get_fraction("top") > 0.2 > s.get_fraction("outerwear") * 9
        ]
        self.in_jackets = [s for s in self.everyone if s.wears_jacket()]

    def choose_dark_pair(self, rng: Generator) -> tuple[Sprite, Sprite]:
        """Two people of one department, the second among the five nearest in colour."""
        first = choose_sprite(self.dark, rng)
        others = [s for s in self.dark if s is not first and s.department == first.department]
        others.sort(key=lambda s: np.abs(s.get_colour() - first.get_colour()).sum())
        return first, choose_sprite(others[:5], rng)

    def choose_pair(self, rng: Generator) -> tuple[Sprite, Sprite]:
        first, second = rng.choice(len(self.everyone), 2, replace=False)
        return self.everyone[first], self.everyone[second]


def choose_sprite(sprites: Sequence[Sprite], rng: Generator) -> Sprite:
    return sprites[rng.integers(len(sprites))]


def add_jacket(wearer: Sprite, donor: Sprite) -> Sprite:
    """Scale the donor's outerwear to cover the wearer's shoulders, arms and hips."""
    _, top, _, height = cv2.boundingRect(wearer.get_mask("top").view(np.uint8))
    height = int(np.clip(1.1 * height, 0.36 * len(wearer.regions), 0.45 * len(wearer.regions)))
    left, _, width, _ = cv2.boundingRect(wearer.regions[top : top + 2 * height // 3])
    left, width = max(0, left - 3), min(width + 6, wearer.regions.shape[1] - left)
    jacket = donor.get_mask("outerwear").view(np.uint8)
    x, y, w, h = cv2.boundingRect(jacket)
    mask = cv2.resize(jacket[y : y + h, x : x + w], (width, height)) > 0
    pixels, regions = wearer.pixels.copy(), wearer.regions.copy()
    target = np.s_[top : top + height, left : left + width]
    pixels[target][mask] = cv2.resize(donor.pixels[y : y + h, x : x + w], (width, height))[mask]
    regions[target][mask] = FIRST_GARMENT + CATEGORIES.index("outerwear")
    return replace(wearer, pixels=pixels, regions=regions)


def recolour_top(wearer: Sprite, colour: str) -> Sprite:
    """Keep some of the top's shading."""
    mask = wearer.get_mask("top")
    levels = wearer.pixels[mask].mean(axis=1, keepdims=True)
    shading = 1 + 0.12 * (levels - levels.mean()) / (levels.std() + 5)
    pixels = wearer.pixels.copy()
    pixels[mask] = (shading * TOP_COLOURS[colour]).clip(0, 255)
    return replace(wearer, pixels=pixels)


@dataclass
class Actor:
    """`path` has (seconds, position, height), in fractions of the frame. It spans the role."""

    sprite: Sprite
    path: list[tuple[float, float, float]]
    changed: Sprite | None = None  # the clothes from `change_times[1]` on
    change_times: tuple[float, float] = (0, 0)
    turns_at: float = np.inf
    sway: float = 1.0

    def get_sprite(self, seconds: float) -> Sprite:
        start, end = self.change_times
        if self.changed is None or seconds < start:
            return self.sprite
        if seconds >= end:
            return self.changed
        column = int(self.sprite.regions.shape[1] * (seconds - start) / (end - start))
        pixels, regions = (
            np.hstack(
                [getattr(self.changed, name)[:, :column], getattr(self.sprite, name)[:, column:]]
            )
            for name in ("pixels", "regions")
        )
        return replace(self.sprite, pixels=pixels, regions=regions)

    def get_location(self, seconds: float) -> tuple[float, float]:
        times, positions, heights = zip(*self.path, strict=True)
        return np.interp(seconds, times, positions), np.interp(seconds, times, heights)


@dataclass
class Video:
    variant: str
    actors: list[Actor]  # The first is the shopper.
    event: float  # the time of the change of person or clothes, in seconds
    duration: float
    touches: Sequence[float] = ()
    dropped: tuple[float, float] = (0, 0)  # No frame arrives in this interval.
    colour: str | None = None  # of the new top
    phases: np.ndarray = field(default_factory=lambda: np.zeros(4))


class Shot(NamedTuple):
    seconds: float
    frame: np.ndarray
    boxes: list[tuple[int, int, int, int] | None]  # of each actor, or None out of view
    touched: bool


@cache
def draw_room() -> np.ndarray:
    rng = np.random.default_rng(0)
    room = np.full((HEIGHT, WIDTH, 3), (178, 190, 198), np.uint8)
    room[250:] = 96, 126, 158
    for x in range(-600, 1300, 70):
        cv2.line(room, (320 + (x - 320) // 2, 250), (x, HEIGHT), (76, 102, 132), 1, cv2.LINE_AA)
    cv2.rectangle(room, (0, 243), (WIDTH, 250), (215, 220, 222), -1)
    for x in range(40, 150, 6):  # a curtain
        cv2.rectangle(
            room, (x, 30), (x + 6, 246), (np.array((88, 74, 70)) + x % 18 * 2).tolist(), -1
        )
    cv2.rectangle(room, (270, 50), (350, 120), (60, 70, 80), 3)
    for y in (90, 145, 200):  # shelves with folded clothes
        cv2.rectangle(room, (450, y), (620, y + 5), (70, 95, 125), -1)
        for x in range(458, 600, 40):
            for layer in range(rng.integers(1, 5)):
                corners = (x, y - 6 * layer - 6), (x + 32, y - 6 * layer - 1)
                cv2.rectangle(room, *corners, rng.integers(50, 210, 3).tolist(), -1)
    rows, columns = np.ogrid[-1 : 1 : HEIGHT * 1j, -1 : 1 : WIDTH * 1j]
    light = 1.05 - 0.15 * columns**2 - 0.08 * rows**2
    return cv2.GaussianBlur((room * light[..., None]).clip(0, 255).astype(np.uint8), (0, 0), 0.8)


@cache
def create_noise() -> np.ndarray:
    return np.random.default_rng(0).normal(0, 2.5, (HEIGHT + 64, WIDTH, 3)).astype(np.int16)


def draw_actor(frame: np.ndarray, actor: Actor, seconds: float, phases: np.ndarray) -> tuple | None:
    """Draw with perspective, sway, strides and turns, and return the visible box."""
    sprite = actor.get_sprite(seconds)
    position, height = actor.get_location(seconds)
    is_walking = actor.get_location(seconds + 0.05) != actor.get_location(seconds - 0.05)
    shift, lean, bend, zoom = actor.sway * np.sin(seconds * np.array([1.1, 1.7, 2.3, 0.7]) + phases)
    size = HEIGHT * height * (1 + 0.01 * zoom)
    top = HORIZON * HEIGHT - 0.27 * size
    centre = WIDTH * position + 0.015 * size * shift
    x0, x1 = np.clip([centre - 0.4 * size, centre + 0.4 * size], 0, WIDTH).astype(int)
    y0, y1 = np.clip([top, top + size + 1], 0, HEIGHT).astype(int)
    if x1 - x0 < 2:
        return None
    rows = (
        np.arange(y0, y1, dtype=np.float32)[:, None] - top
    ) / size  # 0 at the head, 1 at the feet
    columns = (np.arange(x0, x1, dtype=np.float32) - centre) / size
    columns = columns - 0.025 * lean * (1 - rows) - 0.012 * bend * np.sin(np.pi * rows)
    columns /= 1 + is_walking * 0.3 * np.sin(9 * seconds) * (2 * rows - 1).clip(0)
    turn = (seconds - actor.turns_at) / 0.5
    columns /= (1 - 0.3 * max(0, 1 - abs(turn))) * (-1 if turn > 0 else 1)
    length, width = sprite.regions.shape
    maps = np.broadcast_arrays(columns * length + width / 2, rows * length)
    maps = [each.astype(np.float32) for each in maps]
    silhouette = cv2.erode((sprite.regions > 0).astype(np.float32), np.ones((2, 2)))
    alpha = cv2.remap(cv2.blur(silhouette, (2, 2)), *maps, cv2.INTER_LINEAR)
    pixels = cv2.remap(sprite.pixels, *maps, cv2.INTER_LINEAR)
    frame[y0:y1, x0:x1] = cv2.blendLinear(pixels, frame[y0:y1, x0:x1], alpha, 1 - alpha)
    x, y, w, h = cv2.boundingRect((alpha > 0.5).view(np.uint8))
    return (x0 + x, y0 + y, x0 + x + w, y0 + y + h) if w else None


def render_video(video: Video, frame_rate: int = FRAME_RATE) -> Iterator[Shot]:
    """The exposure drifts by 6%, and each frame has other sensor noise."""
    for index in range(round(video.duration * frame_rate)):
        seconds = index / frame_rate
        if video.dropped[0] < seconds < video.dropped[1]:
            continue
        frame = draw_room().copy()
        boxes: list = [None] * len(video.actors)
        by_depth = sorted(enumerate(video.actors), key=lambda e: e[1].get_location(seconds)[1])
        for number, actor in by_depth:
            if actor.path[0][0] <= seconds < actor.path[-1][0]:
                boxes[number] = draw_actor(frame, actor, seconds, video.phases + number)
        frame = cv2.convertScaleAbs(frame, alpha=1 + 0.06 * np.sin(0.8 * seconds + video.phases[0]))
        noise = create_noise()[index * 7 % 64 :][:HEIGHT]
        touched = any(0 <= seconds - touch < 1 / frame_rate for touch in video.touches)
        yield Shot(seconds, cv2.add(frame, noise, dtype=cv2.CV_8U), boxes, touched)


END = 99.0  # after every video
EVENT = 2.4


def create_shopper(sprite: Sprite, rng: Generator, until: float = END) -> Actor:
    """A person who takes the last steps to their position, and stays there."""
    x, height = rng.uniform(0.4, 0.6), rng.uniform(0.68, 0.9)
    return Actor(
        sprite, [(0, x + rng.uniform(-0.2, 0.2), height), (0.8, x, height), (until, x, height)]
    )


def script_changeover(cast: Cast, index: int, rng: Generator, has_gap: bool) -> Video:
    """Every second pair is in similar dark clothes. Both have one height and position."""
    first, second = cast.choose_dark_pair(rng) if index % 2 else cast.choose_pair(rng)
    shopper = create_shopper(first, rng, EVENT)
    _, x, height = shopper.path[-1]
    exit_side, other_side = rng.permutation([LEFT, RIGHT])
    variants = ("walk", "same side", "cut") if has_gap else ("follow", "cross", "cut")
    variant = variants[index // 2 % 3]
    gap = rng.uniform(0.4, 2) if has_gap else 0
    if variant == "cut":  # as if frames were missing
        successor = Actor(second, [(EVENT + gap, x, height), (END, x, height)])
        return Video(variant, [shopper, successor], EVENT, EVENT + gap + 2.4)
    shopper.path.append((EVENT + 2, exit_side, height))
    start = EVENT + 2 + gap if has_gap else EVENT - rng.uniform(0, 1)
    side = other_side if variant in ("walk", "follow") else exit_side
    path = [(start, side, 0.9 * height), (start + 2, x, 0.95 * height), (start + 2.4, x, height)]
    successor = Actor(second, [*path, (END, x, height)])
    return Video(variant, [shopper, successor], EVENT + 2, max(start + 3, EVENT + 4.6))


def script_change(wearer: Sprite, changed: Sprite, index: int, rng: Generator) -> Video:
    """The clothes change between two frames, or from one side to the other in a second."""
    shopper = create_shopper(wearer, rng)
    variant, duration = (("at once", 0), ("gradually", 1))[index % 2]
    shopper.changed, shopper.change_times = changed, (EVENT, EVENT + duration)
    return Video(variant, [shopper], EVENT + duration, EVENT + duration + 2.2)


def script_jacket(cast: Cast, index: int, rng: Generator) -> Video:
    wearer = choose_sprite(cast.in_tops, rng)
    return script_change(
        wearer, add_jacket(wearer, choose_sprite(cast.in_jackets, rng)), index, rng
    )


def script_top(cast: Cast, index: int, rng: Generator) -> Video:
    wearer = choose_sprite(cast.in_tops, rng)
    old = wearer.get_colour("top")
    colour = rng.choice([n for n, bgr in TOP_COLOURS.items() if np.abs(old - bgr).max() > 70])
    return replace(script_change(wearer, recolour_top(wearer, colour), index, rng), colour=colour)


def script_companion(cast: Cast, index: int, rng: Generator) -> Video:
    first, second = cast.choose_pair(rng)
    shopper = create_shopper(first, rng)
    _, x, height = shopper.path[-1]
    side, other_side = rng.permutation([LEFT, RIGHT])
    variant = ("joins", "passes behind", "joins", "passes in front")[index % 4]
    if variant == "joins":  # from shoulder to shoulder to an arm's length away
        size = height * rng.uniform(0.92, 1.1)
        stop = x + np.sign(side) * rng.uniform(0.26, 0.45) * height * HEIGHT / WIDTH
        path = [(2, side, size), (3.6, stop, size), (END, stop, size)]
    else:
        size = height * (rng.uniform(0.65, 0.9) if variant == "passes behind" else 1.15)
        path = [(2, side, size), (5.6, other_side, size)]
    return Video(variant, [shopper, Actor(second, path)], EVENT, 6.6)


def script_screen(cast: Cast, index: int, rng: Generator) -> Video:
    """The shopper comes close and taps. Every second one leaves the view to do so."""
    shopper = create_shopper(choose_sprite(cast.everyone, rng), rng, EVENT)
    _, x, height = shopper.path[-1]
    variant, size = ("in view", "out of view")[index % 2], rng.uniform(1.8, 3.2)
    near = x + rng.uniform(-0.15, 0.15) if variant == "in view" else rng.choice([-0.4, 1.4])
    back = x + rng.uniform(-0.08, 0.08), min(0.92, height * rng.uniform(0.9, 1.1))
    shopper.path += [(3.8, near, size), (6.4, near, size), (7.8, *back), (END, *back)]
    return Video(variant, [shopper], EVENT, 9.6, touches=(4.6, 5.6))


def script_slow_frame(cast: Cast, index: int, rng: Generator) -> Video:
    """No frame arrives for 2.6 s. Meanwhile the shopper steps aside, and every second one turns."""
    shopper = create_shopper(choose_sprite(cast.everyone, rng), rng, EVENT)
    _, x, height = shopper.path[-1]
    moved = x + rng.uniform(-0.12, 0.12), height * rng.uniform(0.93, 1.03)
    shopper.path += [(4, *moved), (END, *moved)]
    shopper.turns_at = (np.inf, 3.5)[index % 2]
    return Video(("steps", "turns")[index % 2], [shopper], EVENT, 6.8, dropped=(EVENT, EVENT + 2.6))


def script_turn(cast: Cast, index: int, rng: Generator) -> Video:
    shopper = create_shopper(choose_sprite(cast.everyone, rng), rng)
    shopper.turns_at, shopper.sway = EVENT + 0.5, 2
    return Video("turns", [shopper], EVENT, 4.8)


def script_still(cast: Cast, index: int, rng: Generator) -> Video:
    shopper = create_shopper(choose_sprite(cast.everyone, rng), rng)
    shopper.sway = 0.5
    return Video("sways", [shopper], EVENT, EVENT + 30)


SCENARIOS: dict[str, Callable[[Cast, int, Generator], Video]] = {
    "changeover with a gap": lambda *arguments: script_changeover(*arguments, has_gap=True),
    "changeover without a gap": lambda *arguments: script_changeover(*arguments, has_gap=False),
    "jacket": script_jacket,
    "top": script_top,
    "companion": script_companion,
    "screen": script_screen,
    "slow frame": script_slow_frame,
    "turn": script_turn,
    "still": script_still,
}


def create_video(cast: Cast, scenario: str, index: int) -> Video:
    rng = np.random.default_rng([list(SCENARIOS).index(scenario), index])
    return replace(SCENARIOS[scenario](cast, index, rng), phases=rng.uniform(0, 2 * np.pi, 4))
