"""Wearing limits, reasons and answers, on made-up logits. No test depends on trained weights."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.labels import CATEGORIES, DEPARTMENTS, FLAWS, WEATHERS
from occasion.runtime.model.manifest import Calibration, Manifest
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.encoded import Encoded, create_neutral_biases
from occasion.runtime.outfit.phrases import format_occasion
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.result import ResultItem

OCCASIONS = ("sport", "weekend", "school", "casual", "dating", "work", "wedding guest")
KINDS = {
    "outerwear": "blazer coat jacket",
    "top": "shirt blouse sweater hoodie bodysuit",
    "all-body": "dress",
    "bottom": "jeans skirt leggings",
    "shoes": "heels trainers sandals boots",
    "bag": "handbag",
    "jewellery": "ring",
    "accessory": "cap beanie tie sunglasses scarf",
}
CATEGORY_OF = {kind: category for category, kinds in KINDS.items() for kind in kinds.split()}


def make_garment(kind, occasion="casual", weather="mild", **overrides):
    """`suits` maps occasions to suitability, and `confidence` is the probability of `kind`."""
    defaults = {"blame": 0.01, "suits": {}, "department": None, "confidence": 1.0}
    return SimpleNamespace(kind=kind, occasion=occasion, weather=weather, **defaults | overrides)


def compute_logit(probability):
    return np.log(probability) - np.log1p(-np.asarray(probability))


def compute_mean_logits(values, labels):
    return np.log([values.count(label) + 1e-6 for label in labels])


def score(*garments, compatibility=0.9, flaws=None, pairs=None, thresholds=None, **options):
    """The result under a head whose outputs follow from the arguments.

    A garment may be given as its kind. `pairs` maps two indices to their compatibility.
    """
    garments = [make_garment(each) if isinstance(each, str) else each for each in garments]

    def compute_outputs(indices):
        outfit = [garments[index] for index in indices]
        suits = [min(each.suits.get(name, 0.9) for each in outfit) for name in OCCASIONS]
        pair = tuple(sorted(indices))
        return {
            "compatibility": compute_logit((pairs or {}).get(pair, compatibility)),
            "occasions": compute_mean_logits([each.occasion for each in outfit], OCCASIONS),
            "weather": np.log(options["dressed_for"])
            if "dressed_for" in options
            else compute_mean_logits([each.weather for each in outfit], WEATHERS),
            "suitability": compute_logit(suits),
            "flaws": np.log([(flaws or {}).get(name, 1e-6) for name in FLAWS]),
            "blame": np.log([each.blame for each in outfit]),
        }

    def run_head(_, inputs):
        rows = [compute_outputs(each) for each in inputs["embeddings"][..., 0].astype(int).tolist()]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    manifest = Manifest(
        occasions=OCCASIONS,
        categories=CATEGORIES,
        weathers=WEATHERS,
        flaws=options.get("flaw_labels", FLAWS),
        traits={"kind": tuple(CATEGORY_OF), "department": DEPARTMENTS},
        kind_categories=CATEGORY_OF,
        preprocessing=Preprocessing(size=96),
        hint_width=1,
        calibration=Calibration(thresholds=Thresholds(**thresholds or {})),
    )
    backend = SimpleNamespace(model=SimpleNamespace(manifest=manifest), info=None, run=run_head)
    scorer = OutfitScorer(backend, [], options.get("rules"))
    select, count = scorer.decoder.build_selector, len(garments)
    items = [
        ResultItem(None, None, CATEGORY_OF[g.kind], None, g.kind, g.kind, g.department)
        for g in garments
    ]
    categories = np.array([CATEGORIES.index(item.category) for item in items])
    traits = [
        garment.confidence * (select("kind", item.kind) + select("category", item.category))
        for garment, item in zip(garments, items, strict=True)
    ]
    encoded = Encoded(
        items,
        np.arange(count).repeat(2).reshape(count, 2),
        np.eye(count),
        categories,
        categories,
        np.array(traits),
        np.arange(count),
        np.zeros(count, bool),
        create_neutral_biases(count, manifest),
    )
    asked = scorer.parse_question(options.get("occasion"), options.get("weather"))
    return scorer.build_result(encoded, asked)


def list_reasons(result):
    return [(reason.code, reason.text, reason.items) for reason in result.reasons]


def score_clash(flaw, *garments, **options):
    return score(*garments, compatibility=0.1, flaws={flaw: 1}, **options)


def make_blamed(kind, *arguments, **overrides):
    return make_garment(kind, *arguments, blame=1, **overrides)


@pytest.mark.parametrize(
    "allowed, extra, phrase",
    [
        ("dress", "dress", "two dresses or one-pieces"),
        ("heels", "boots", "two pairs of shoes"),
        ("leggings leggings", "skirt", "three bottoms"),
        ("jeans", "skirt", "two bottoms"),
        ("coat blazer", "jacket", "three coats or jackets"),
        ("coat", "coat", "two coats"),
        ("blazer", "blazer", "two blazers"),
        ("bodysuit shirt sweater", "hoodie", "four tops"),
        ("sweater hoodie", "sweater", "three jumpers"),
        ("shirt blouse", "shirt", "three shirts"),
        ("shirt sweater dress blazer", "coat", "five layers"),
        ("handbag handbag", "handbag", "three bags"),
        ("cap", "beanie", "two hats"),
        ("tie", "tie", "two ties"),
        ("sunglasses", "sunglasses", "two pairs of sunglasses"),
    ],
)
def test_a_limit_allows_its_maximum_and_refuses_one_more(allowed, extra, phrase):
    assert score("ring", *allowed.split()).verdict == "works"
    result = score("ring", *allowed.split(), extra)
    indices = list(range(1, len(result.items)))
    assert list_reasons(result) == [("too-many", f"Nobody can wear {phrase} at once.", indices)]
    assert result.answer.startswith(f"This is not one outfit: nobody can wear {phrase}")


@pytest.mark.parametrize("count, number", [(6, "six"), (7, "7"), (30, "30")])
def test_the_reason_counts_every_excess_item(count, number):
    assert score(*["bodysuit"] * count).reasons[0].text == f"Nobody can wear {number} tops at once."


def test_an_impossible_set_loses_its_compatibility_score_and_suitability():
    result = score("dress", "dress", "heels", occasion="work")
    assert result.verdict == "clashes" and result.answer.startswith("No, this is not one outfit")
    assert (
        max(result.compatibility, result.score, result.suitability, *result.suits.values()) < 0.02
    )


@pytest.mark.parametrize(
    "confidences, expected",
    [
        ((1, 0.55), [0, 1]),
        ((0.7, 0.7, 0.7), None),
        ((0.9, 0.3, 0.9), [0, 2]),
        ((1, 0.4, 0.4), None),
    ],
)
def test_only_confidently_classified_items_exceed_a_limit(confidences, expected):
    result = score(*(make_garment("dress", confidence=value) for value in confidences))
    assert [reason.items for reason in result.reasons] == ([expected] if expected else [])


def test_one_doubtful_item_does_not_exceed_a_limit_despite_a_high_mean():
    doubtful = [make_garment("bodysuit", confidence=0.4)] * 2
    assert score("bodysuit", "bodysuit", "bodysuit", *doubtful).verdict == "works"


@pytest.mark.parametrize(
    "flaw, blamed, partner, expected",
    [
        ("formality", ("heels", "wedding guest"), ("jeans",), "heels are too dressy for the jeans"),
        (
            "formality",
            ("hoodie", "casual"),
            ("skirt", "work"),
            "hoodie is too casual for the skirt",
        ),
        ("formality", ("cap", "sport"), ("dress", "work"), "cap is too sporty for the dress"),
        ("weather", ("coat", "work", "cold"), ("skirt",), "coat is too warm for the skirt"),
        ("weather", ("skirt", "work", "hot"), ("coat",), "skirt is too summery for the coat"),
        ("colour", ("shirt",), ("jeans",), "shirt clashes in colour with the jeans"),
        ("pattern", ("jeans",), ("shirt",), "jeans clash in pattern with the shirt"),
        ("style", ("dress",), ("boots",), "dress differs in style from the boots"),
    ],
)
def test_a_clash_names_the_item_the_flaw_and_its_direction(flaw, blamed, partner, expected):
    result = score_clash(flaw, make_garment(*partner), make_blamed(*blamed))
    assert list_reasons(result) == [(flaw, f"The {expected}.", [1, 0])]
    assert f"the {expected}" in result.answer


@pytest.mark.parametrize(
    "flaws",
    [{"formality": 1}, {"weather": 1}, {"department": 1}, {"colour": 4, "style": 3, "pattern": 3}],
)
def test_a_flaw_without_evidence_is_reported_as_a_mismatch(flaws):
    result = score(make_blamed("shirt"), "jeans", compatibility=0.5, flaws=flaws)
    assert list_reasons(result) == [("mismatch", "The shirt does not go with the jeans.", [0, 1])]


def test_an_informal_item_is_never_called_too_dressy():
    result = score_clash("formality", make_blamed("trainers"), make_garment("hoodie", "sport"))
    assert result.reasons[0].code == "mismatch"


def test_no_item_is_named_when_the_blame_is_spread_or_the_outfit_works():
    assert score_clash("colour", "shirt", "jeans", "boots").reasons == []
    assert score(make_blamed("shirt"), "jeans", flaws={"colour": 1}).reasons == []


@pytest.mark.parametrize(
    "values, expected",
    [((0.9, 0.2, 0.1), [0, 3, 2]), ((0.1, 0.3, 0.9), [0, 1]), ((0.2, 0.1, 0.21), [0, 2, 1])],
)
def test_a_reason_names_at_most_the_two_worst_partners(values, expected):
    pairs = {(0, index): value for index, value in enumerate(values, start=1)}
    result = score_clash("colour", make_blamed("shirt"), "jeans", "boots", "cap", pairs=pairs)
    assert result.reasons[0].items == expected


@pytest.mark.parametrize("occasion, opposite", [("work", "wedding guest"), ("school", "sport")])
def test_a_partner_on_the_other_side_of_the_gap_is_not_named(occasion, opposite):
    garments = make_blamed("shirt", occasion), "jeans", make_garment("boots", opposite)
    assert score_clash("formality", *garments, pairs={(0, 1): 0.05}).reasons[0].items == [0, 1]


def test_a_department_clash_names_only_items_of_the_other_department():
    departments = {"shirt": "women", "ring": None, "jeans": "men", "tie": "men", "cap": "men"}
    others = [make_garment(kind, department=name) for kind, name in departments.items()]
    result = score_clash("department", make_blamed("heels", department="women"), *others)
    expected = "The heels look like womenswear, unlike the jeans and tie."
    assert list_reasons(result) == [("department", expected, [0, 3, 4])]
    assert score_clash("department", make_blamed("heels"), *others).reasons[0].code == "mismatch"


@pytest.mark.parametrize(
    "own, asked, expected",
    [
        ("wedding guest", "sport", "too dressy for sport"),
        ("weekend", "work", "too casual for work"),
        ("weekend", "casual", "too casual for everyday wear"),
        ("sport", "wedding guest", "too sporty for a wedding"),
        ("casual", "sport", "not right for sport"),
        ("dating", "work", "not right for work"),
    ],
)
def test_an_unsuitable_item_is_named_with_its_direction(own, asked, expected):
    result = score("shirt", make_garment("boots", own, suits={asked: 0.05}), occasion=asked)
    assert list_reasons(result) == [("occasion", f"The boots are {expected}.", [1])]
    assert result.answer == f"No, the boots are {expected}."


@pytest.mark.parametrize(
    "suitability, opening, reason_count",
    [(0.6, "This suits work", 0), (0.3, "This could do for work", 0), (0.15, "No, the jeans", 1)],
)
def test_the_answer_follows_the_suitability(suitability, opening, reason_count):
    result = score("shirt", make_garment("jeans", suits={"work": suitability}), occasion="work")
    assert result.answer.startswith(opening) and len(result.reasons) == reason_count


@pytest.mark.parametrize(
    "kinds, dressed_for, weather, expected",
    [
        ("handbag ring coat", "cold", "hot", "The coat is too warm for hot weather."),
        ("handbag scarf", "cold", "hot", "The scarf is too warm for hot weather."),
        ("handbag cap skirt", "hot", "cold", "The skirt is too light for cold weather."),
        ("jeans sandals", "mild", "rain", "The sandals are too open for rainy weather."),
        ("jeans sandals", "cold", "cold", "The sandals are too open for cold weather."),
        ("coat sandals", "cold", "hot", "The coat is too warm for hot weather."),
        ("handbag ring", "hot", "cold", None),
        ("jeans shirt", "mild", "cold", None),
    ],
)
def test_only_clothing_is_blamed_for_the_weather(kinds, dressed_for, weather, expected):
    garments = [make_garment(kind, weather=dressed_for) for kind in kinds.split()]
    result = score(*garments, weather=weather)
    reasons = [(reason.code, reason.text) for reason in result.reasons]
    assert reasons == ([("wrong-weather", expected)] if expected else [])


def test_no_item_is_blamed_for_weather_that_the_outfit_suits():
    assert (
        score("shirt", "jeans", make_garment("coat", weather="cold"), weather="mild").reasons == []
    )


def test_a_single_garment_has_no_clash_whatever_its_logit():
    result = score_clash("colour", make_blamed("shirt"))
    assert result.verdict is None and result.reasons == []


def test_a_department_is_named_only_if_it_is_the_flaw():
    garments = make_blamed("shirt", department="men"), make_garment("skirt", department="women")
    assert "clashes in colour" in score_clash("colour", *garments).reasons[0].text


def test_a_model_without_flaw_labels_blames_no_item():
    assert score_clash("colour", make_blamed("shirt"), "jeans", flaw_labels=()).reasons == []


def test_the_thresholds_of_the_manifest_apply():
    jeans = make_garment("jeans", suits={"work": 0.6})
    strict = {"suits_from": 0.7, "unsuitable_item_up_to": 0.65}
    assert score("shirt", jeans, occasion="work", thresholds=strict).reasons[0].items == [1]
    lenient = {"suits_from": 0.5, "unsuitable_item_up_to": 0.65}
    assert score("shirt", jeans, occasion="work", thresholds=lenient).reasons == []
    dresses = [make_garment("dress", confidence=0.7)] * 2
    assert score(*dresses, thresholds={"excess_mean_from": 0.6}).verdict == "clashes"


@pytest.mark.parametrize(
    "compatibility, expected", [(0.3, ["colour", "occasion"]), (0.5, ["occasion", "colour"])]
)
def test_reasons_come_worst_first(compatibility, expected):
    garments = make_blamed("shirt"), make_garment("jeans", suits={"work": 0.05})
    result = score(*garments, compatibility=compatibility, flaws={"colour": 1}, occasion="work")
    assert [reason.code for reason in result.reasons] == expected


PROBABILITIES = st.floats(0.001, 0.999)
OUTFIT = ("shirt", "jeans", "boots")


def get_answer_rank(answer):
    return 0 if answer.startswith("No") else 1 if answer.startswith("This could do") else 2


def get_expected_rank(probability):
    return (probability >= 0.25) + (probability >= 0.5)


@settings(max_examples=200)
@given(
    st.sampled_from([None, "work", "smart casual"]),
    st.sampled_from([None, "hot", "mild", "cold", "rain"]),
    st.fixed_dictionaries(dict.fromkeys(OCCASIONS, PROBABILITIES)),
    st.tuples(PROBABILITIES, PROBABILITIES, PROBABILITIES),
    PROBABILITIES,
    st.sampled_from(["boots", "sandals", "hoodie"]),
)
def test_the_answer_is_a_monotonic_function_of_the_reported_figures(
    occasion, weather, suits, dressed_for, compatibility, kind
):
    occasion = occasion if weather else occasion or "work"
    result = score(
        make_garment("shirt", suits=suits),
        kind,
        occasion=occasion,
        weather=weather,
        dressed_for=dressed_for,
        compatibility=compatibility,
    )
    figures = [(result.suits | result.weather)[name] for name in (occasion, weather) if name]
    ranks = list(map(get_expected_rank, figures))
    is_refused = 0 in ranks or result.verdict == "clashes"
    assert get_answer_rank(result.answer) == (0 if is_refused else ranks[0])
    assert ("is a little" in result.answer) == (not is_refused and bool(weather) and ranks[-1] == 1)
    assert sum(result.weather[name] for name in WEATHERS) == pytest.approx(1)


@given(st.permutations([0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8]), st.sampled_from([0.2, 0.5, 1]))
def test_only_the_highest_suitability_is_called_best(values, scale):
    suits = {name: value * scale for name, value in zip(OCCASIONS, values, strict=True)}
    result = score(make_garment("shirt", suits=suits), *OUTFIT[1:])
    highest = max(suits, key=suits.get)
    phrase = format_occasion(highest)
    assert ("best for" in result.answer) == (scale == 1 and highest == result.occasion)
    assert ("could do" in result.answer) == (scale == 0.5)
    assert result.answer.endswith((f" {phrase}.", f" {phrase} or everyday wear.")) == (scale > 0.2)


@pytest.mark.parametrize("highest, is_offered", [(0.45, False), (0.55, True)])
def test_an_alternative_occasion_is_offered_only_if_it_suits(highest, is_offered):
    suits = dict.fromkeys(OCCASIONS, 0.22) | {"dating": highest}
    result = score(make_garment("shirt", suits=suits), *OUTFIT[1:], occasion="work")
    assert result.answer == "No, not for work" + is_offered * ": it is better for a date" + "."


def test_a_dress_code_names_the_items_that_break_it_and_lowers_the_figures():
    garments = ("hoodie", "skirt", "cap", "boots")
    result, base = score(*garments, occasion="Smart-Casual"), score(*garments, occasion="dating")
    expected = "The hoodie and cap break the smart casual dress code."
    assert list_reasons(result) == [("dress-code", expected, [0, 2])]
    assert result.answer == f"No, t{expected[1:]}"
    assert result.suitability == result.suits["smart casual"] < 0.05 and result.score < base.score
    assert result.suits["dating"] == base.suitability
    assert score(*OUTFIT, occasion="smart casual").answer.startswith("Yes")


@pytest.mark.parametrize(
    "kinds, expected",
    [("shirt skirt heels", []), ("hoodie jeans boots", [[2]]), ("dress heels cap", [[2]])],
)
def test_allow_restricts_only_the_categories_that_it_lists(kinds, expected):
    rules = {"dress_codes": {"Gala": {"occasion": "date", "allow": "Heels", "forbid": ["cap"]}}}
    result = score(*kinds.split(), occasion="gala", rules=rules)
    assert [reason.items for reason in result.reasons] == expected


def test_a_dress_code_takes_the_highest_suitability_of_its_occasions():
    rules = {"dress_codes": {"staff": {"occasion": ["work", "school"]}}}
    shirt = make_garment("shirt", suits={"work": 0.1, "school": 0.7})
    result = score(shirt, *OUTFIT[1:], occasion="staff", rules=rules)
    assert result.suitability == pytest.approx(0.7) and result.answer.startswith("Yes")
