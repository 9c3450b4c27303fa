"""A mirror's state as text, from which any process with the same model resumes."""

import hashlib

from pydantic import TypeAdapter

from occasion.kiosk.mirror import MirrorState

_ADAPTER = TypeAdapter(MirrorState)
_DIGEST_LENGTH = 24


def _compute_digest(payload: str, identity: str) -> str:
    """It detects damage, and state of another model or release. It is no signature."""
    return hashlib.sha256(f"{identity}{payload}".encode(errors="replace")).hexdigest()[
        :_DIGEST_LENGTH
    ]


def encode_state(state: MirrorState, identity: str) -> str:
    payload = _ADAPTER.dump_json(state).decode()
    return _compute_digest(payload, identity) + payload


def decode_state(continuation: str, identity: str) -> MirrorState | None:
    """None if `continuation` is damaged, or was made with another `identity`."""
    digest, payload = continuation[:_DIGEST_LENGTH], continuation[_DIGEST_LENGTH:]
    if digest != _compute_digest(payload, identity):
        return None
    try:
        return _ADAPTER.validate_json(payload)
    except ValueError:
        return None
