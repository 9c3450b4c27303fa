"""Draws a result as a picture: rows of photos with captions."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps

from occasion.runtime.errors import OccasionError, PhotoError
from occasion.runtime.images.photos import (
    Photo,
    format_sheet_signature,
    is_sheet,
    load_photo,
    load_pixels,
)
from occasion.runtime.images.pixels import expand_box
from occasion.runtime.result import Result, ResultItem
from occasion.runtime.support.files import PathLike, replace_file_atomically, require_replaceable
from occasion.runtime.support.progress import escape_control_characters

_TILE_SIZE = (170, 210)
_GAP = 14
_LEADING = 6
_LETTER_WIDTH = 0.55  # on average, as a fraction of the font's size
_MIN_COLUMNS = 4
_CAPTION_HEIGHT, _DETAIL_HEIGHT = 28, 16  # The second is of one line.
_DETAIL_LENGTH = 22  # characters in a line
_MAX_COLUMNS = 8
_BACKGROUND, _TEXT, _MUTED, _GREEN, _RED = "#f6f3ee", "#22201d", "#77716a", "#2f7d52", "#b5482f"
_OUTLINE_COLOURS = ("#ffd23f", "#3fd0ff", "#ff6fb5", "#7dff6f", "#ffffff")
_PERSON_MARGIN = 0.2
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP"}


def _load_frame(frame: Photo) -> tuple[Image.Image, int]:
    pixels, shrink = load_pixels(frame, "the frame", 4 * _TILE_SIZE[1])
    return Image.fromarray(pixels), shrink


def crop_item(frame: Photo, item: ResultItem) -> Image.Image:
    """A worn garment's part of its frame."""
    image, shrink = _load_frame(frame)
    left, top, right, bottom = (int(edge // shrink) for edge in item.box or (0, 0, *image.size))
    return image.crop((left, top, right + 1, bottom + 1))


def draw_outlines(frame: Photo, items: Sequence[ResultItem]) -> Image.Image:
    """The person, with a line around each garment."""
    image, shrink = _load_frame(frame)
    corners = np.array([item.box for item in items if item.box]) / shrink
    left, top = corners[:, :2].min(axis=0)
    right, bottom = corners[:, 2:].max(axis=0)
    thickness = max(1, round((bottom - top) / 120))
    for item, colour in zip(items, cycle(_OUTLINE_COLOURS)):
        for polygon in getattr(item, "outline", ()):
            points = [(x / shrink, y / shrink) for x, y in (*polygon, polygon[0])]
            ImageDraw.Draw(image).line(points, colour, thickness, joint="curve")
    return image.crop(expand_box((left, top, right, bottom), _PERSON_MARGIN, image.size))


@dataclass(frozen=True)
class Tile:
    photo: Photo | None
    caption: str
    detail: str = ""  # It may have several lines.
    mark: float = 0.0  # above zero frames the photo in green, below in red

    def wrap_detail(self) -> list[str]:
        lines = self.detail.splitlines()[:3]
        return [part for line in lines for part in textwrap.wrap(line, _DETAIL_LENGTH)[:3]]

    @classmethod
    def from_item(cls, item: ResultItem, mark: float = 0.0) -> "Tile":
        photo = crop_item(item.source, item) if item.source and item.box else item.source
        return cls(photo, item.name or "no garment", item.id or Path(item.source or "").name, mark)


@dataclass(frozen=True)
class Strip:
    title: str
    tiles: Sequence[Tile]
    notes: Sequence[str] = ()

    @classmethod
    def from_result(cls, result: Result, tiles: Sequence[Tile] | None = None) -> "Strip":
        """The answer, over the outfit with the pieces to change framed in red."""
        blamed = {reason.items[0] for reason in result.reasons}
        if tiles is None:
            tiles = [
                Tile.from_item(item, -1 if i in blamed else 0)
                for i, item in enumerate(result.items)
            ]
        if result.items[0].box and result.items[0].source:
            tiles = [Tile(draw_outlines(result.items[0].source, result.items), "as worn"), *tiles]
        other_reasons = [r.text for r in result.reasons if r.text[1:-1] not in result.answer]
        return cls(result.answer, tiles, [str(result), *other_reasons])


def check_destination(path: PathLike) -> str:
    """Raises unless a picture may be saved as `path`. Returns its format."""
    if (suffix := Path(path).suffix.lower()) not in _FORMATS:
        raise OccasionError(
            f"Cannot save a picture as {path}. End the name in .jpg, .png or .webp."
        )
    require_replaceable(path, _is_saved_sheet, "result picture")
    return _FORMATS[suffix]


def _is_saved_sheet(path: Path) -> bool:
    try:
        with Image.open(path, formats=list(_FORMATS.values())) as image:
            return is_sheet(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def save_picture(strips: Sequence[Strip], path: PathLike) -> None:
    file_format = check_destination(path)
    columns = max([_MIN_COLUMNS, *(min(_MAX_COLUMNS, len(strip.tiles)) for strip in strips)])
    pitch = _TILE_SIZE[0] + _GAP
    width = _GAP + pitch * columns
    texts = []  # each with its top, font size and colour
    tiles = []
    top = _GAP
    for strip in strips:
        notes = [(note, 15, _MUTED) for note in strip.notes]
        for text, size, colour in [(strip.title, 20, _TEXT), *notes]:
            for line in textwrap.wrap(text, round(width / (_LETTER_WIDTH * size)), max_lines=3):
                texts.append((line, top, size, colour))
                top += size + _LEADING
        for start in range(0, len(strip.tiles), _MAX_COLUMNS):
            row = strip.tiles[start : start + _MAX_COLUMNS]
            for column, tile in enumerate(row):
                tiles.append((tile, _GAP + column * pitch, top + _LEADING))
            top += _LEADING + _TILE_SIZE[1] + _CAPTION_HEIGHT
            top += _DETAIL_HEIGHT * max(1, *(len(tile.wrap_detail()) for tile in row))
        top += _GAP
    sheet = Image.new("RGB", (width, top), _BACKGROUND)
    for line, line_top, size, colour in texts:
        _draw_text(sheet, (_GAP, line_top), line, size, colour, width - 2 * _GAP)
    for tile, left, tile_top in tiles:
        _draw_tile(sheet, tile, left, tile_top)
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = format_sheet_signature(sheet.size)
    with replace_file_atomically(path) as temporary_path:
        sheet.save(temporary_path, file_format, quality=90, exif=exif)


def _draw_tile(sheet: Image.Image, tile: Tile, left: int, top: int) -> None:
    frame = (left, top, left + _TILE_SIZE[0], top + _TILE_SIZE[1])
    sheet.paste("white", frame)
    try:
        if tile.photo is not None:
            sheet.paste(ImageOps.pad(load_photo(tile.photo), _TILE_SIZE, color="white"), frame)
    except PhotoError:  # A catalogue's photos may be unavailable, which is not an error.
        _draw_text(sheet, (left + 8, top + 8), "photo not found", 14, _MUTED, _TILE_SIZE[0])
    if tile.mark:
        ImageDraw.Draw(sheet).rectangle(frame, outline=_GREEN if tile.mark > 0 else _RED, width=3)
    _draw_text(sheet, (left, frame[3] + 5), tile.caption, 15, _TEXT, _TILE_SIZE[0])
    for index, line in enumerate(tile.wrap_detail()):
        origin = left, frame[3] + 24 + index * _DETAIL_HEIGHT
        _draw_text(sheet, origin, line, 13, _MUTED, _TILE_SIZE[0])


def _draw_text(
    sheet: Image.Image, origin: tuple[int, int], text: str, size: int, colour: str, max_width: int
) -> None:
    font = ImageFont.load_default(size)
    text = escape_control_characters(" ".join(text.split()))[:200]
    while font.getlength(text) > max_width:
        text = text[:-4] + "..."
    ImageDraw.Draw(sheet).text(origin, text, colour, font)
