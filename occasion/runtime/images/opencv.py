"""Lazy import of OpenCV, which requires libGL, a library that servers often lack."""

from functools import cache
from typing import Any

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.progress import print_message
from occasion.runtime.support.wheels import get_opencv_repair_command


def load_opencv(purpose: str) -> Any:
    try:
        import cv2

        cv2.VideoCapture  # noqa: B018  Uninstalling a second build leaves an empty package.
    except Exception as error:  # A mixture of two builds fails in many ways.
        raise OccasionError(
            f"{purpose} needs OpenCV, which does not load ({error}). "
            f"To repair it, run: {get_opencv_repair_command(str(error))}"
        ) from error
    return cv2


@cache
def has_opencv() -> bool:
    """For optional uses of OpenCV. Prints the import error once."""
    try:
        load_opencv("Cutting a product out of a model's outfit")
    except OccasionError as error:
        print_message(str(error))
        return False
    return True
