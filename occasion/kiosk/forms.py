"""Reads a request's body in memory, as a form or as JSON, into its schema."""

import json
from typing import Any, TypeVar, get_origin
from urllib.parse import parse_qsl

from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from occasion.kiosk.middleware import MAX_BODY_BYTES
from occasion.runtime.images.photos import Item

Schema = TypeVar("Schema", bound=BaseModel)
MAX_PHOTOS = 128
MAX_FIELDS = 200
MAX_TEXT_LENGTH = 1000
MAX_JSON_BYTES = 2**20
UPLOAD_FIELDS = ("images", "choices")
_LONG_FIELDS = ("continuation",)  # Their schemas have limits of their own.


class _InMemoryParser(MultiPartParser):
    spool_max_size = MAX_BODY_BYTES + 1  # Starlette would move a larger upload to a temporary file.


async def read_request(request: Request, schema: type[Schema]) -> Schema:
    try:
        pairs = await _parse_body(request)
    except (MultiPartException, ValueError, RecursionError) as error:
        cause = getattr(error, "message", error)
        raise HTTPException(400, f"The body cannot be read: {cause}") from None
    fields: dict[str, Any] = {}
    for name, value in pairs:
        _check_field(schema, name, value)
        if value == "":
            continue
        if get_origin(schema.model_fields[name].annotation) is list:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise HTTPException(400, f"Send the field {name} once.")
        else:
            fields[name] = value
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise HTTPException(400, f"The field {problem['loc'][0]}: {problem['msg']}.") from None


def _check_field(schema: type[BaseModel], name: str, value: str | Item) -> None:
    if name not in schema.model_fields:
        known = ", ".join(schema.model_fields)
        raise HTTPException(400, f"Unknown field {name[:40]!r}. The fields are: {known}.")
    if name in UPLOAD_FIELDS:
        if not isinstance(value, Item):
            raise HTTPException(400, f"The field {name} takes uploaded files, never paths or URLs.")
    elif not isinstance(value, str) or (len(value) > MAX_TEXT_LENGTH and name not in _LONG_FIELDS):
        raise HTTPException(
            400, f"The field {name} takes text of up to {MAX_TEXT_LENGTH} characters."
        )


async def _parse_body(request: Request) -> list[tuple[str, str | Item]]:
    content_type = request.headers.get("content-type", "").lower()
    if content_type.startswith("multipart/form-data"):
        form = await _InMemoryParser(
            request.headers, request.stream(), max_files=MAX_PHOTOS, max_fields=MAX_FIELDS
        ).parse()
        try:
            return [(name, _read_part(value)) for name, value in form.multi_items()]
        finally:
            await form.close()
    if content_type.startswith("application/x-www-form-urlencoded") or not content_type:
        # Starlette would decode unescaped UTF-8, such as "weather=10°C", as Latin-1.
        text = (await request.body()).decode()
        return [*parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FIELDS)]
    if content_type.startswith("application/json"):
        return _flatten_json(await request.body())
    raise HTTPException(415, "Send the request as multipart/form-data, or without photos as JSON.")


def _read_part(value: str | UploadFile) -> str | Item:
    return value if isinstance(value, str) else Item(value.file.read(), id=value.filename or None)


def _flatten_json(body: bytes) -> list[tuple[str, str | Item]]:
    """The pairs of the equivalent form. A number keeps its spelling, since an id may be one."""
    if len(body) > MAX_JSON_BYTES:
        raise HTTPException(413, f"A JSON body may have at most {MAX_JSON_BYTES >> 20} MiB.")
    fields = json.loads(body, parse_int=str, parse_float=str, parse_constant=str)
    if not isinstance(fields, dict):
        raise ValueError("it must be a JSON object.")
    pairs: list[tuple[str, str | Item]] = []
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict | list) or len(pairs) == MAX_FIELDS:
                raise ValueError(f"it takes up to {MAX_FIELDS} strings, numbers or booleans.")
            f"{name}{value}".encode()  # raises for a lone surrogate, which JSON can spell
            pairs.append((name, "" if value is None else str(value)))
    return pairs
