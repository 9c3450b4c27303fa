"""Suits, underwear, swimwear and nightwear follow the rules of dress."""

from dataclasses import replace

import numpy as np
import pytest

from occasion import Item
from occasion.runtime.scorer import get_pipeline


@pytest.fixture(scope="module")
def score_as(scorer, shop):
    """Scores drawn garments. `name:kind` gives one that kind, with probability `certainty`."""
    pipeline = get_pipeline(scorer)
    manifest, decoder = pipeline.manifest, pipeline.outfit_scorer.decoder

    def score(*garments, occasion=None, certainty=1.0):
        names, _, kinds = zip(*(garment.partition(":") for garment in garments), strict=True)
        photos = [shop / "images" / f"{name}.jpg" for name in names]
        categories = [manifest.kind_categories.get(kind) for kind in kinds]
        encoded = pipeline.photos.encode(list(map(Item, photos, categories)))
        items = list(encoded.items)
        for row, kind in enumerate(kinds):
            if kind:
                is_kind = np.array(decoder.labels["kind"]) == kind
                decoder.get_trait(encoded.traits, "kind")[row] = certainty * is_kind
                items[row] = replace(items[row], kind=kind, name=kind)
        question = pipeline.outfit_scorer.parse_question(occasion)
        return pipeline.outfit_scorer.build_result(replace(encoded, items=items), question)

    return score


def test_a_suit_needs_a_top_and_no_bottom(score_as):
    assert [note.code for note in score_as("navy-blazer:suit", "black-pumps").notes] == [
        "missing-top"
    ]


def test_a_suit_with_a_shirt_is_scored_as_a_blazer_is(score_as):
    suit, blazer = (
        score_as(f"navy-blazer:{k}", "beige-shirt", "black-pumps") for k in ("suit", "blazer")
    )
    assert suit.compatibility == pytest.approx(blazer.compatibility) and not suit.notes


@pytest.mark.parametrize("other", ["beige-trousers:trousers", "red-blazer:blazer"])
def test_a_suit_leaves_no_room_for_other_trousers_or_another_blazer(other, score_as):
    assert score_as("navy-blazer:suit", other).reasons[0].code == "too-many"


@pytest.mark.parametrize("kind", ["briefs", "swim bottoms"])
def test_underwear_and_swimwear_do_not_suit_work(kind, score_as):
    result = score_as("beige-shirt", f"navy-trousers:{kind}", "black-pumps", occasion="work")
    assert result.suitability < 0.01 and result.occasion != "work"
    assert kind in result.answer and result.answer.startswith("No")


def test_an_uncertain_kind_rules_out_no_occasion(score_as):
    garments = "beige-shirt", "navy-trousers:briefs", "black-pumps"
    assert score_as(*garments, occasion="work", certainty=0.4).suitability > 0.5
