"""The parts of /openapi.json that FastAPI cannot infer, since the service parses bodies itself."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel, TypeAdapter

from occasion.kiosk.forms import UPLOAD_FIELDS
from occasion.kiosk.schemas import OPTIONAL_ITEM_FIELDS


def describe_body(request: type[BaseModel], takes_json: bool) -> dict[str, Any]:
    schema = request.model_json_schema()
    content = {"multipart/form-data": {"schema": schema}}
    if takes_json:
        fields = {k: v for k, v in schema["properties"].items() if k not in UPLOAD_FIELDS}
        content["application/json"] = {"schema": schema | {"properties": fields}}
    return {"requestBody": {"required": True, "content": content}}


def describe_api(app: FastAPI, needs_token: bool) -> dict[str, Any]:
    document = app.openapi()
    components = document["components"]
    for name, kind in OPTIONAL_ITEM_FIELDS.items():
        components["schemas"]["ResultItem"]["properties"][name] = TypeAdapter(kind).json_schema()
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"token": []}, *([] if needs_token else [{}])]
    document["paths"]["/healthz"]["get"]["security"] = []
    return document
