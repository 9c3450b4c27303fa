"""Atomic replacement of files and directories, and file locks."""

import ctypes
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.progress import print_message

PathLike = str | os.PathLike[str]
_TEMPORARY_SUFFIX = "occasion.partial"
_PRIVATE_MODE = 0o600
_MAX_TEMPORARY_AGE = 24 * 3600  # seconds


def get_cache_directory(name: str) -> Path:
    import platformdirs

    root = os.environ.get("OCCASION_CACHE") or platformdirs.user_cache_dir("occasion", False)
    return Path(root) / name


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Report a full disk or a read-only directory as an OccasionError about `path`."""
    try:
        yield
    except OSError as error:
        raise OccasionError(f"Cannot write {path}: {error.strerror or error}.") from error


def _make_sibling_path(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.{suffix}")


def _make_temporary_path(target: Path) -> Path:
    _remove_stale_temporaries(target.parent)
    return _make_sibling_path(target, _TEMPORARY_SUFFIX)


@lru_cache(maxsize=64)  # List a directory once, however many files are written to it.
def _remove_stale_temporaries(directory: Path) -> None:
    """Remove the temporary files of killed processes, which would otherwise fill the disk."""
    for old in directory.glob(f".*.{_TEMPORARY_SUFFIX}"):
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _MAX_TEMPORARY_AGE:
                shutil.rmtree(old) if old.is_dir() else old.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode and, where permitted, the owner and group of `old`."""
    if not old.exists():
        return
    if sys.platform != "win32":
        for owner, group in ((-1, old.stat().st_gid), (old.stat().st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
    with suppress(OSError):  # FAT and some shares have no modes.
        shutil.copymode(old, new)


@contextmanager
def replace_file_atomically(path: PathLike, permissions_from: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block raises no exception."""
    target = Path(path).resolve()
    temporary = _make_temporary_path(target)
    try:
        with translate_write_errors(Path(path)):
            target.parent.mkdir(parents=True, exist_ok=True)
            if (permissions_from or target).is_file():
                temporary.touch(_PRIVATE_MODE)  # until it gets its final permissions
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            _copy_permissions(permissions_from or target, temporary)
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_atomically(path: PathLike, content: bytes | str) -> None:
    with replace_file_atomically(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def link_or_copy(source: Path, target: Path) -> None:
    """Make `target` a hard link to `source`, or a copy where that is unsupported."""
    target.unlink(missing_ok=True)
    try:
        if not os.access(source, os.W_OK):  # The caller must be able to fsync `target`.
            raise PermissionError
        os.link(source.resolve(), target)
    except OSError:
        target.touch(_PRIVATE_MODE)
        shutil.copyfile(source, target)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an exclusive lock for `path` between processes, waiting for the current holder."""
    import filelock

    target = path.resolve()
    # Any user who may replace `path` must be able to open the lock file.
    lock = filelock.FileLock(target.with_name(f".{target.name[:100]}.lock"), mode=0o666)
    with translate_write_errors(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            print_message(f"Waiting for another process to finish writing {path}.")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_replaceable(path: PathLike, is_own: Callable[[Path], bool], kind: str) -> None:
    """A file may be replaced only if it is empty, or is a `kind` that this package wrote."""
    path = Path(path)
    with translate_write_errors(path):
        if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_own(path))):
            raise OccasionError(
                f"{path} already exists and is not a {kind} that occasion wrote, "
                "so it is left as it is. Name a new file."
            )


def require_free(path: Path, replaceable: Collection[str] = ()) -> None:
    """A directory may be replaced only if it holds nothing but files named in `replaceable`."""
    if path.exists() and not (path.is_dir() and all(p.name in replaceable for p in path.iterdir())):
        raise OccasionError(f"{path} already exists and holds other files. Name a new folder.")


@contextmanager
def replace_directory_atomically(
    path: PathLike, replaceable: Collection[str] = ()
) -> Iterator[Path]:
    """Yield a temporary directory that becomes `path` if the block raises no exception."""
    target = Path(path).resolve()
    temporary = _make_temporary_path(target)
    try:
        with translate_write_errors(Path(path)):
            require_free(Path(path), replaceable)
            temporary.mkdir(parents=True)
            _copy_permissions(target, temporary)
            yield temporary
            require_free(Path(path), replaceable)
            if target.exists():
                for written in temporary.iterdir():
                    _copy_permissions(target / written.name, written)
                _swap_directories(temporary, target)
            else:
                temporary.rename(target)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _swap_directories(new: Path, old: Path) -> None:
    """The swap is atomic on Linux. Elsewhere, `old` briefly does not exist."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_fdcwd, rename_exchange = -100, 2
    if not renameat2 or renameat2(at_fdcwd, bytes(new), at_fdcwd, bytes(old), rename_exchange):
        displaced = old.rename(_make_sibling_path(old, "previous"))
        new.rename(old)
        displaced.rename(new)
