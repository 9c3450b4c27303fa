"""The rules file: its errors, the products that it selects, and its way into commands."""

import json
import re

import pytest
from conftest import ROOT, run_cli

from occasion import Catalog, OccasionError, Scorer
from occasion.runtime.outfit.shop_rules import load_rules


def test_the_documented_file_loads_with_a_byte_order_mark(tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)[1]
    (path := tmp_path / "rules.toml").write_text(text, encoding="utf-8-sig")
    rules = load_rules(path)
    assert rules.pin[0].partners == ("red-dress",) and rules.boost[0].factor == 1.3
    assert rules.never_pair[0].partners == {"brand": ("Rival", "Other")}
    with Scorer(device="cpu", rules=path) as scorer:
        assert {"garden party", "black tie"} < set(scorer.dress_codes)


@pytest.mark.parametrize(
    "text, message",
    [
        ("[[pins]]", "Unknown key 'pins'. Choose from: pin, boost"),
        ("[[boost]]\nproducts = 'a'\nfactr = 2", "'boost #1 factr'. Choose from: products, factor"),
        ("[[boost]]\nproducts = 'a'\nfactor = 0", "'boost #1 factor'.*greater than 0"),
        ("[[never_pair]]\nproducts = 'a'", "'never_pair #1 with'.*required"),
        ("[[exclude]]\nproducts = {}", "'exclude #1 products'.*non-empty"),
        ("exclude = ['a']", r"under the header \[\[exclude\]\]"),
        ("[[pin]", "not valid TOML.*line 1"),
    ],
)
def test_an_invalid_file_raises_with_its_path_and_the_cause(text, message, tmp_path):
    (path := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(OccasionError, match=f"rules.toml.*{message}"):
        load_rules(path)


@pytest.mark.parametrize(
    "rule, message",
    [
        ({"occasion": "funeral"}, "Unknown occasion 'funeral'. Choose from: .*work"),
        ({"occasion": "work", "forbid": ["jeens"]}, "Unknown kind 'jeens'. Choose from: .*jeans"),
        ({"occasion": "work", "allow": "jeans", "forbid": "Jeans"}, "Both .* list jeans"),
    ],
)
def test_an_invalid_dress_code_raises_when_the_scorer_opens(rule, message):
    with pytest.raises(OccasionError, match=f"Dress code 'staff': {message}"):
        Scorer(device="cpu", rules={"dress_codes": {"staff": rule}})


def test_an_unknown_occasion_lists_the_dress_codes(scorer, outfit):
    with pytest.raises(OccasionError, match=r"Choose from: .*work.*dress code: .*black tie"):
        scorer.score(outfit, "white tie")


def test_a_command_applies_a_dress_code_of_the_file(outfit, tmp_path):
    (path := tmp_path / "rules.toml").write_text(
        "[dress_codes.staff]\noccasion = 'office'\nforbid = ['blazer']"
    )
    result = json.loads(
        run_cli("score", *outfit, "--for", "staff", "--rules", path, "--json").stdout
    )
    assert result["answer"] == "No, the beige blazer breaks the staff dress code."
    assert "Cannot read" in run_cli("score", *outfit, "--rules", tmp_path / "none", code=1).stderr


def test_an_explanation_attributes_the_lost_suitability_to_the_forbidden_item(outfit):
    rules = {"dress_codes": {"staff": {"occasion": "work", "forbid": "blazer"}}}
    with Scorer(device="cpu", rules=rules) as scorer:
        parts = scorer.explain(outfit, "staff").items
    assert [part.item.kind for part in parts if part.suitability < -0.2] == ["blazer"]


def test_excluded_products_are_not_found_by_words_or_by_a_photo(shop):
    exclusions = [{"products": ["red-dress", "gone"]}, {"products": {"price": "<10"}}]
    with Scorer(device="cpu", rules={"exclude": exclusions}) as scorer:
        catalog = Catalog.build(scorer, shop)
        for each in (catalog, catalog.for_shoppers()):
            for query in ("dress", shop / "images/red-dress.jpg"):
                ids = {match.id for match in each.search(query, top=100)}
                assert "navy-dress" in ids and not ids & {"red-dress", "black-dress"}
