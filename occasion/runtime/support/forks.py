"""Resets objects in a forked child, which inherits their locks but not their threads."""

import os
import weakref
from typing import Protocol


class ForkResettable(Protocol):
    def reset_after_fork(self) -> None:
        """Replace every lock, pool and session, without waiting for the old ones."""


_registered: "weakref.WeakSet[ForkResettable]" = weakref.WeakSet()


def register_fork_reset(owner: ForkResettable) -> None:
    _registered.add(owner)


def _reset_all() -> None:
    for owner in list(_registered):
        owner.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
