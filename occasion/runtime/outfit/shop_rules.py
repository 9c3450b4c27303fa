"""The schema of a shop's rules file, and its loader."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.files import PathLike


def _parse_strings(value: object) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    if not values or not all(isinstance(each, str | int | float) and each != "" for each in values):
        raise ValueError(f"Expected a value or a non-empty list of values, not {value!r}")
    return tuple(map(str, values))


def _parse_selector(value: object) -> object:
    if value and isinstance(value, Mapping):
        return {key: _parse_strings(each) for key, each in value.items()}
    return _parse_strings(value)


Strings = Annotated[tuple[str, ...], BeforeValidator(_parse_strings)]
# Product ids, or filters as `where` takes them.
Selector = Annotated[tuple[str, ...] | dict[str, tuple[str, ...]], BeforeValidator(_parse_selector)]


class _Table(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, extra="forbid", allow_inf_nan=False)


class Pin(_Table):
    """A look that has any of `partners` includes one of `products`. None stands for every look."""

    products: Selector
    partners: Selector | None = Field(default=None, alias="with")


class Boost(_Table):
    """`factor` multiplies the ranking of `products`. Below 1, it demotes them."""

    products: Selector
    factor: float = Field(default=1.2, gt=0, le=10)


class Exclusion(_Table):
    products: Selector


class NeverPair(_Table):
    """No look has one of `products` together with another product that is among `partners`."""

    products: Selector
    partners: Selector = Field(alias="with")


class DressCodeRule(_Table):
    """`allow` restricts only the categories of the kinds that it lists."""

    occasion: Strings  # An outfit must suit any one of them. Looks are made for the first.
    allow: Strings = ()
    forbid: Strings = ()


class Rules(_Table):
    pin: tuple[Pin, ...] = ()
    boost: tuple[Boost, ...] = ()
    exclude: tuple[Exclusion, ...] = ()
    never_pair: tuple[NeverPair, ...] = ()
    dress_codes: dict[str, DressCodeRule] = {}


RulesSource = Rules | Mapping[str, Any] | PathLike | None
_TABLE_SCHEMAS: dict[str, type[_Table]] = {
    "pin": Pin,
    "boost": Boost,
    "exclude": Exclusion,
    "never_pair": NeverPair,
    "dress_codes": DressCodeRule,
}


def load_rules(source: Rules | Mapping[str, Any] | PathLike) -> Rules:
    """`source` is the path of a TOML file, or its tables as a mapping."""
    if isinstance(source, Rules):
        return source
    if isinstance(source, Mapping):
        return parse_rules(source, "The rules")
    return parse_rules(read_toml(source), str(source))


def read_toml(path: PathLike) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OccasionError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise OccasionError(f"{path} is not valid TOML in UTF-8: {error}.") from error


def parse_rules(tables: Mapping[str, Any], source_name: str) -> Rules:
    """`source_name` starts the error message."""
    try:
        return Rules.model_validate(dict(tables))
    except ValidationError as error:
        problems = " ".join(map(_format_problem, error.errors()[:5]))
        raise OccasionError(f"{source_name}: {problems}") from error


def _format_problem(problem: Mapping[str, Any]) -> str:
    keys = problem["loc"]
    location = " ".join(f"#{key + 1}" if isinstance(key, int) else key for key in keys)
    if problem["type"] == "extra_forbidden":
        schema = _TABLE_SCHEMAS[keys[0]] if len(keys) > 1 else Rules
        known = [field.alias or name for name, field in schema.model_fields.items()]
        return f"Unknown key '{location}'. Choose from: {', '.join(known)}."
    if problem["type"] in ("tuple_type", "dict_type", "model_type"):
        header = "[dress_codes.NAME]" if keys[0] == "dress_codes" else f"[[{keys[0]}]]"
        return f"'{location}' must be a table under the header {header}."
    return f"'{location}': {problem['msg'].removeprefix('Value error, ')}."
