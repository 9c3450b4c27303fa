"""What an outfit is asked about: an occasion, the weather, both or neither."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

import numpy as np

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.labels import WEATHERS, get_occasion_index, normalize_label
from occasion.runtime.model.manifest import Labels
from occasion.runtime.outfit.dress_codes import DressCode
from occasion.runtime.outfit.dress_rules import OPEN_SHOES_FACTOR, WEATHER_FIT
from occasion.runtime.outfit.phrases import format_occasion
from occasion.runtime.support.arrays import Floats

Weather = str | float  # a word, a temperature such as "50F", or degrees Celsius
_MAX_COLD, _MIN_HOT = 10, 24  # degrees Celsius
_MIN_CELSIUS, _MAX_CELSIUS = -60, 60
_AMBIGUOUS_FROM = 50  # A number without a unit is probably in Fahrenheit from this value on.
_TEMPERATURE = re.compile(
    r"(?P<degrees>[-+]?(\d+(\.\d*)?|\.\d+))\s*(°|deg|degrees?)?\s*(?P<unit>c|celsius|f|fahrenheit)?"
)
_WEATHER_SYNONYMS = {
    "hot": ("hot", "warm", "summer", "heat"),
    "mild": ("mild", "spring", "autumn", "fall", "cool"),
    "cold": ("cold", "winter", "snow", "snowy", "freezing"),
    "rain": ("rain", "rainy", "raining", "wet", "pouring"),
}


@dataclass(frozen=True)
class Question:
    occasion: int | None = None  # an index among the model's occasions
    weather: str | None = None
    dress_code: DressCode | None = None  # `occasion` is then the dress code's first

    @classmethod
    def parse(
        cls,
        labels: Labels,
        occasion: str | None,
        weather: Weather | None,
        dress_codes: Mapping[str, DressCode] | None = None,
    ) -> "Question":
        if weather is not None and not labels.weathers:
            raise OccasionError(f"This model was trained without weather; leave out {weather!r}.")
        weather = None if weather is None else _parse_weather(weather)
        if occasion is None:
            return cls(None, weather)
        dress_codes = dress_codes or {}
        if code := dress_codes.get(normalize_label(str(occasion))):
            return cls(code.occasions[0], weather, code)
        return cls(get_occasion_index(occasion, labels.occasions, dress_codes), weather)

    def get_suitability(self, suits: Floats) -> Floats:
        """From `suits` [N, O], the highest [N] among the occasions asked for, or 1 for none."""
        if self.occasion is None:
            return np.ones(len(suits))
        indices = self.dress_code.occasions if self.dress_code else (self.occasion,)
        return np.max(suits[:, list(indices)], axis=1)

    def get_occasion_name(self, labels: Labels) -> str | None:
        """The name of the dress code or occasion, which is also its key in `Result.suits`."""
        if self.dress_code:
            return self.dress_code.name
        return None if self.occasion is None else labels.occasions[self.occasion]

    def format_occasion(self, labels: Labels) -> str | None:
        """The phrase that follows "for" in a sentence."""
        name = self.get_occasion_name(labels)
        return f"the {name} dress code" if self.dress_code else name and format_occasion(name)

    def label_weather(self, dressed_for: Floats, open_shoes: float) -> dict[str, float]:
        """`Result.weather`, from one outfit's `dressed_for` [3]. It has rain only if asked for."""
        hot, mild, cold = dressed_for.tolist()
        factor = 1 - (1 - OPEN_SHOES_FACTOR) * open_shoes
        weather = dict(zip(WEATHERS, (hot, mild + (1 - factor) * cold, factor * cold), strict=True))
        return (
            {**weather, "rain": factor * (mild + cold)} if self.weather == "rain" else {**weather}
        )

    def compute_weather_fit(self, dressed_for: Floats, open_shoes: Floats) -> Floats:
        """The fit [N] for ranking, from the probabilities `dressed_for` [N, 3] and `open_shoes`."""
        if self.weather is None:
            return np.ones(len(dressed_for))
        fit = dressed_for @ np.array(WEATHER_FIT[self.weather])
        if self.weather in ("rain", "cold"):
            fit *= 1 - (1 - OPEN_SHOES_FACTOR) * open_shoes
        return fit


def is_too_warm(weather: str | None, dressed_for: Mapping[str, float]) -> bool:
    """Whether an outfit that does not fit `weather` is too warm rather than too light."""
    return weather == "hot" or (weather == "mild" and dressed_for["cold"] > dressed_for["hot"])


def _parse_weather(weather: Weather) -> str:
    for name, synonyms in _WEATHER_SYNONYMS.items():
        if isinstance(weather, str) and normalize_label(weather) in synonyms:
            return name
    celsius = _parse_celsius(weather)
    return "cold" if celsius <= _MAX_COLD else "hot" if celsius >= _MIN_HOT else "mild"


def _parse_celsius(weather: Weather) -> float:
    degrees, unit = math.nan, ""
    if isinstance(weather, str):
        text = unicodedata.normalize("NFKC", weather.replace("º", "°")).casefold().strip()
        if match := _TEMPERATURE.fullmatch(text.replace(",", ".").replace("−", "-")):
            degrees, unit = float(match["degrees"]), match["unit"] or ""
    elif isinstance(weather, Real) and not isinstance(weather, bool):
        degrees = float(weather)
    if not unit and _AMBIGUOUS_FROM <= degrees < math.inf:
        raise OccasionError(
            f"The weather {degrees:g} has no unit and is too high for a forecast in Celsius. "
            f"For Fahrenheit, give {degrees:g}F; for Celsius, add C."
        )
    celsius = (degrees - 32) * 5 / 9 if unit.startswith("f") else degrees
    if not _MIN_CELSIUS <= celsius <= _MAX_CELSIUS:
        raise OccasionError(
            f"Unknown weather {weather!r}. Give hot, mild, cold or rain, or a temperature such as "
            f"10C or 50F, from {_MIN_CELSIUS}C to {_MAX_CELSIUS}C."
        )
    return celsius
