"""Upgrades the manifests of older formats. `train/legacy.py` has their networks."""

from typing import Any

FORMAT_1_HEAD = "stylist-format-1"


def upgrade_manifest(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest of any released format, converted to the current format."""
    version = fields.get("format", 1)
    if version in (1, 2):  # Format 3 adds `calibration.thresholds`, whose defaults are theirs.
        fields = fields | {"format": 3}
        if isinstance(fields.get("training"), dict):
            fields["training"] = upgrade_settings(fields["training"], version)
    if version != 1:
        return fields
    # Its suitability was learnt from good outfits alone, and was floored by the occasion.
    for owner in (fields, fields.get("worn")):
        if isinstance(owner, dict) and isinstance(owner.setdefault("calibration", {}), dict):
            owner["calibration"]["suits_its_occasion"] = True
    if isinstance(fields.get("worn"), dict):
        fields["worn"]["looks_twice"] = True
    return fields


def upgrade_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Convert the training settings of format `version`."""
    if version > 1:
        reads_pooled = version == 2 and settings.get("head") == "stylist"
        return settings | {"reads_pooled": True} if reads_pooled else settings
    # In format 1, `stylist` named another head, the only one with the setting `without`.
    if settings.get("head") == "stylist":
        return settings | {"head": FORMAT_1_HEAD}
    return {name: value for name, value in settings.items() if name != "without"}
