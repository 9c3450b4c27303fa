import pytest
from conftest import run_cli

from occasion import OccasionError
from occasion.runtime.outfit.question import Question
from occasion.runtime.scorer import get_pipeline

VALUES = {
    "cold": ["32F", "50 °f", "10C", "10°", "10 ℃", "−3,5", "-70F", "41℉", 10, "Snowy"],
    "mild": ["51F", "10.5", "23ºC", " 68 degrees Fahrenheit ", 23.9],
    "hot": ["76F", "110°F", "50C", "+24", 45],
}


@pytest.mark.parametrize("expected", VALUES)
def test_temperatures_are_converted_by_their_unit(scorer, expected):
    labels = get_pipeline(scorer).manifest
    assert {Question.parse(labels, None, value).weather for value in VALUES[expected]} == {expected}


@pytest.mark.parametrize("value", [50, "50", "50°", 72.0])
def test_a_high_number_without_a_unit_is_refused(scorer, outfit, value):
    with pytest.raises(OccasionError, match=r"no unit.*give \d\dF"):
        scorer.score(outfit, weather=value)


@pytest.mark.parametrize("value", ["70C", "150F", "280K", "10CF", "F", "", -61, True, float("nan")])
def test_other_values_are_refused(scorer, outfit, value):
    with pytest.raises(OccasionError, match="Unknown weather"):
        scorer.score(outfit, weather=value)


def test_the_command_takes_units(outfit):
    fahrenheit, cold = (
        run_cli("score", *outfit, "--json", "--weather", w) for w in ("32F", "cold")
    )
    assert fahrenheit.stdout == cold.stdout
    assert "50F" in run_cli("score", *outfit, "--weather", "50", code=1).stderr
