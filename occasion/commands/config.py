"""`serve --config`: one TOML file with the command's options, the branding and the shop's rules."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from occasion.runtime.errors import OccasionError

if TYPE_CHECKING:
    from occasion.kiosk.branding import Branding

_PATH_KEYS = ("catalog", "model", "rules")  # relative to the file


def apply_config(
    context: click.Context, parameter: click.Parameter, path: Path | None
) -> "Branding":
    """Make the file's values the defaults of the other options, and return its `[shop]` table."""
    from occasion.kiosk.branding import Branding
    from occasion.runtime.outfit.shop_rules import Rules, parse_rules, read_toml

    if path is None:
        return Branding()
    values = {key.lower().replace("-", "_"): value for key, value in read_toml(path).items()}
    tables = {key: values.pop(key) for key in Rules.model_fields if key in values}
    branding = _parse_branding(values.pop("shop", {}), path)
    options = {
        option.opts[0].lstrip("-").replace("-", "_"): option
        for option in context.command.params
        if option is not parameter
    }
    context.default_map = {}
    for key, value in values.items():
        if key not in options:
            known = ", ".join([*options, "shop", *Rules.model_fields])
            raise OccasionError(f"{path}: unknown key {key!r}. Choose from: {known}.")
        context.default_map[str(options[key].name)] = _parse_value(options[key], key, value, path)
    if tables and "rules" in values:
        raise OccasionError(f"{path} has both the key rules and tables of rules. Keep one.")
    if tables:
        context.default_map["rules"] = parse_rules(tables, str(path))
    return branding


def _parse_value(option: click.Parameter, key: str, value: object, path: Path) -> Any:
    parts = value if isinstance(value, list) and option.multiple else [value]
    if not all(isinstance(part, str | int) for part in parts):
        expected = "strings" if option.multiple else "one string or integer"
        raise OccasionError(f"{path}: the key {key} takes {expected}.")
    if key in _PATH_KEYS and (key, value) != ("model", "large"):
        return str(path.parent / str(value))
    return list(map(str, parts)) if option.multiple else str(value)


def _parse_branding(table: Any, path: Path) -> "Branding":
    from pydantic import ValidationError

    from occasion.kiosk.branding import Branding

    if isinstance(table, dict) and isinstance(table.get("logo"), str):
        table = table | {"logo": path.parent / table["logo"]}
    try:
        return Branding.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, ("shop", *problem["loc"])))
        raise OccasionError(
            f"{path}: {key}: {problem['msg'].removeprefix('Value error, ')}. [shop] takes name, "
            'logo and colours, which has accent, background and text, such as "#7a1f3d".'
        ) from error
