"""The base class of what a model's manifest stores.

msgspec validates these. pydantic would add 80 ms to every start, and scoring needs it nowhere else.
"""

from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from typing_extensions import Self


def _convert_to_builtins(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=lambda numpy_scalar: numpy_scalar.item())


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Only `from_dict` validates and converts values."""

    @classmethod
    def from_dict(cls, fields: object) -> "Self":
        return msgspec.convert(_convert_to_builtins(fields), cls)

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = _convert_to_builtins(self)
        return fields

    def replace(self, **changes: Any) -> "Self":
        return msgspec.structs.replace(self, **changes)
