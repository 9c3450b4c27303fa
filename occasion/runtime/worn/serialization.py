"""An array field that pydantic serializes, for state that a client carries between requests."""

import base64
from typing import Annotated

import numpy as np
from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from occasion.runtime.support.arrays import Floats


def round_to_half(array: Floats) -> Floats:
    """The values that survive serialization."""
    return array.astype(np.float16).astype(np.float32)


def _encode_array(array: Floats) -> tuple[tuple[int, ...], str]:
    return array.shape, base64.b64encode(array.astype("<f2").tobytes()).decode()


def _decode_array(encoded: tuple[list[int], str]) -> Floats:
    array = np.frombuffer(base64.b64decode(encoded[1]), "<f2").reshape(encoded[0])
    if not np.isfinite(array).all():
        raise ValueError("The array has values that are not finite.")
    return array.astype(np.float32)


Array = Annotated[
    Floats,
    GetPydanticSchema(
        lambda _, handler: core_schema.no_info_after_validator_function(
            _decode_array,
            handler.generate_schema(tuple[list[int], str]),
            serialization=core_schema.plain_serializer_function_ser_schema(_encode_array),
        )
    ),
]
