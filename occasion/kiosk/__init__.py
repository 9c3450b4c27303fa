"""The camera loop, and the HTTP service with its page."""

from occasion.kiosk.watching import visits, watch

__all__ = ["visits", "watch"]
