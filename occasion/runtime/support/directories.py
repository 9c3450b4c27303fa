"""Finds photos and tables in directories."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.progress import print_message

PHOTO_SUFFIXES = frozenset(
    [".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".gif", ".bmp"]
    + [".tif", ".tiff", ".hif", ".jpe"]
)
# JPEG, PNG, WebP, HEIF and AVIF. TIFF is omitted, since cameras' raw formats share its signature.
_PHOTO_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|....ftyp(hei[cx]|mif1|avif)", re.DOTALL
)
REVIEW_SUFFIX = ".review.jpg"  # of the sheet that `occasion index` leaves beside a catalogue
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")  # in order of preference
# Thumbnails, bins and snapshots of Synology, QNAP, macOS and Windows.
_SYSTEM_NAMES = frozenset(
    ["@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "__macosx"]
    + ["$recycle.bin", "system volume information", "lost+found", "thumbs.db", "desktop.ini"]
)


def normalize_unicode(name: str) -> str:
    """macOS stores file names in NFD, and other systems in NFC."""
    return normalize("NFC", name)


def _is_system_name(name: str) -> bool:
    return name.casefold() in _SYSTEM_NAMES


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    """Omit hidden files, such as macOS's `._x.jpg`."""
    try:
        with os.scandir(directory) as entries:
            return [e for e in entries if not (e.name[0] == "." or _is_system_name(e.name))]
    except OSError as error:
        raise OccasionError(f"Cannot list {directory}: {error.strerror}.") from error


def list_photos(directory: Path, recursive: bool = False) -> list[Path]:
    """List the photos in name order, following symlinks. Print how many other files there are."""
    files = list(_walk(directory, recursive, ancestors=frozenset()))
    if others := sorted(path.name for path, is_photo in files if not is_photo):
        print_message(
            f"Passed over {len(others)} {'files' if others[1:] else 'file'} in {directory} "
            f"(not photos): {', '.join(others[:3])}{', ...' if others[3:] else '.'}"
        )
    return sorted(path for path, is_photo in files if is_photo)


def list_photos_by_id(directory: Path) -> list[tuple[str, Path]]:
    """In a directory of products, a photo's id is its path without the extension."""
    paths = [
        path
        for path in list_photos(directory, recursive=True)
        if not path.name.endswith(REVIEW_SUFFIX)
    ]
    return [
        (normalize_unicode(path.relative_to(directory).with_suffix("").as_posix()), path)
        for path in paths
    ]


def _walk(
    directory: Path, recursive: bool, ancestors: frozenset[str]
) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether it is a photo."""
    if (real_path := os.path.realpath(directory)) in ancestors:  # a symlink cycle
        return
    others, photo_stems = [], set()
    for entry in _list_entries(directory):
        if entry.is_dir():
            if recursive:
                yield from _walk(directory / entry.name, recursive, ancestors | {real_path})
        elif (name_parts := os.path.splitext(entry.name))[1].lower() in PHOTO_SUFFIXES:
            photo_stems.add(name_parts[0])
            yield directory / entry.name, True
        else:
            others.append(directory / entry.name)
    for path in others:
        # a.DNG and a.jpg.bak are copies of a.jpg, if that exists.
        is_copy = not photo_stems.isdisjoint([path.stem, Path(path.stem).stem])
        yield path, not is_copy and _has_photo_signature(path)


def _has_photo_signature(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_PHOTO_SIGNATURE.match(file.read(12)))
    return False


def find_table(directory: Path, stem: str) -> Path | None:
    """Find the CSV, TSV or XLSX file named `stem`, in any letter case."""
    if not directory.is_dir():
        return None
    names = [stem + suffix for suffix in _TABLE_SUFFIXES]
    matches = [
        e.name for e in _list_entries(directory) if e.name.lower() in names and not e.is_dir()
    ]
    matches.sort(key=lambda name: (names.index(name.lower()), name not in names, name))
    if len(matches) > 1:
        print_message(
            f"Reading {directory / matches[0]}, and leaving out {', '.join(matches[1:])}."
        )
    return directory / matches[0] if matches else None


def resolve_listed_path(directory: Path, text: str) -> Path:
    """Resolve a table cell's path, in either Unicode normalization form."""
    text = text.replace("\\", "/")
    if text.isascii() or (directory / text).exists():
        return directory / text
    path = directory
    for part in Path(text).parts:
        candidates = [
            path / name for name in (part, normalize_unicode(part), normalize("NFD", part))
        ]
        path = next(filter(os.path.exists, candidates), path / part)
    return path


def expand_patterns(arguments: Iterable[str]) -> list[str]:
    """Expand the globs that the shell did not. An existing path is never treated as a pattern."""
    paths = []
    for argument in arguments:
        if os.path.lexists(argument) or not re.search(r"[*?[]", argument):
            paths.append(argument)
        elif matches := sorted(glob.glob(os.path.expanduser(argument))):
            paths += matches
        else:
            raise OccasionError(f"No file matches {argument}. Check the folder and the extension.")
    return [path for path in paths if not _is_system_name(Path(path).name)]
