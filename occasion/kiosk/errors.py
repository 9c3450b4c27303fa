"""Error responses. Each has a message for people and a stable code for programs."""

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from occasion.runtime.errors import DeviceError, OccasionError

STATUS_CODES = {
    400: "bad-request",
    401: "unauthorized",
    403: "forbidden",
    404: "not-found",
    405: "method-not-allowed",
    408: "timeout",
    413: "too-large",
    415: "unsupported-media-type",
    500: "internal-error",
    503: "busy",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class ErrorReply(BaseModel):
    error: str = Field(description="The cause and the remedy")
    code: str = Field(description="Stable, such as bad-photo, no-garment, no-look or unknown-id")
    index: int | None = Field(
        default=None, description="The item at fault, among photos and then ids"
    )


class RequestError(HTTPException):
    """An error with a more specific code than its status has."""

    def __init__(self, status: int, code: str, message: str, index: int | None = None) -> None:
        super().__init__(status, message)
        self.code, self.index = code, index


def build_error_response(error: Exception) -> JSONResponse:
    status, reply = 500, ErrorReply(error="See the service's log.", code=STATUS_CODES[500])
    if isinstance(error, DeviceError):  # Its message may hold local paths.
        reply.code = error.code
    elif isinstance(error, OccasionError):
        status, reply = 400, ErrorReply(error=str(error), code=error.code)
    elif isinstance(error, HTTPException):
        status = error.status_code
        reply = ErrorReply(error=error.detail, code=STATUS_CODES.get(status, STATUS_CODES[400]))
        if isinstance(error, RequestError):
            reply.code, reply.index = error.code, error.index
    return JSONResponse(reply.model_dump(exclude_none=True), status, _HEADERS.get(status))
