"""The shop's name, logo and colours, as the kiosk page shows them."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

LOGO_TYPES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
}
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]


class Colours(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    accent: Colour | None = None
    background: Colour | None = None
    text: Colour | None = None


class Branding(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str | None = Field(default=None, max_length=80)
    logo: Path | None = None
    colours: Colours = Colours()

    @field_validator("logo")
    @classmethod
    def validate_logo(cls, path: Path | None) -> Path | None:
        if path and not (path.suffix.lower() in LOGO_TYPES and path.is_file()):
            raise ValueError(f"{path} must be an existing {', '.join(LOGO_TYPES)} file")
        return path
