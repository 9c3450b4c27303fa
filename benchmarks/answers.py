"""Whether sentences agree with their figures: `python benchmarks/answers.py DATA`.

The checker reads only `Result.to_dict()`, and shares no code or constant with the package.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click
from common import data_argument, print_table, split_option
from search import build_catalog, build_labels

from occasion import Scorer
from occasion.data.products import read_products

QUESTION_COUNT = 2000
PHRASES = {
    "casual": "everyday wear",
    "cocktail party": "a cocktail party",
    "dating": "a date",
    "party": "a party",
    "school": "school",
    "sport": "sport",
    "wedding guest": "a wedding",
    "weekend": "a holiday weekend",
    "work": "work",
    **{name: f"the {name} dress code" for name in ("smart casual", "business casual", "black tie")},
    **{name: f"{name} weather" for name in ("hot", "mild", "cold")},
    "rain": "rainy weather",
}
# Each value that is asked for, with its key in `weather`.
WEATHERS = {"hot": "hot", "mild": "mild", "cold": "cold", "rain": "rain", -20: "cold", 33: "hot"}
# The words before a phrase, with the range that its figure must be in.
CLAIMS = {
    r"suits? (.* (and|or) )?": (0.5, 1.01),
    r"(best|better) for ": (0.5, 1.01),
    r"could do for ": (0.25, 0.5),
    r"a little (warm|light) for ": (0.25, 0.5),
    r"(not( right)?|too \w+) for ": (0, 0.25),
    r"breaks? ": (0, 0.25),
}
VERDICTS = {
    r"^Yes": ("works", None),
    r"outfit works|pieces go together": ("works",),
    r"a little off": ("borderline",),
    r"(pieces|outfit) clash|not one outfit": ("clashes",),
}


def find_contradictions(result: dict, occasion: str | None, weather: str | None) -> Iterator[str]:
    """`occasion` and `weather` are the keys of the figures that were asked for."""
    answer, suits, verdict = result["answer"], result["suits"], result["verdict"]
    figures = suits | result["weather"]
    for name, figure in figures.items():
        for words, (low, high) in CLAIMS.items():
            if re.search(rf"\b{words}{PHRASES[name]}\b", answer) and not low <= figure < high:
                yield f"{name} is {figure:.3f}"
        if re.search(f"(best|better) for {PHRASES[name]}", answer) and figure < max(suits.values()):
            yield f"{name} is not the highest"
    for pattern, verdicts in VERDICTS.items():
        if re.search(pattern, answer) and verdict not in verdicts:
            yield f"the verdict is {verdict}"
    if "no clear occasion" in answer and max(suits.values()) >= 0.25:
        yield "an occasion could do"
    if occasion and result["suitability"] != suits[occasion]:
        yield "suitability differs from suits"
    if asked := [figures[name] for name in (occasion, weather) if name]:
        if answer.startswith("No") != (min(asked) < 0.25 or verdict == "clashes"):
            yield f"the lowest figure is {min(asked):.3f}, and the verdict is {verdict}"
        if answer.startswith("Yes") and min(asked) < 0.5:
            yield f"the lowest figure is {min(asked):.3f}"


@click.command()
@data_argument
@split_option
@click.option("--show", default=0, help="Print this many sentences with their figures.")
@click.option("--model", help="A model directory. Default: the bundled model.")
def main(data: Path, split: str, show: int, model: str | None) -> None:
    scorer, rng = Scorer(model, device="cpu"), random.Random(0)
    products = [p for p in read_products(data / "shops") if p.attributes["split"] == split]
    catalog = build_catalog(scorer, list(map(build_labels, products)), ())
    groups = defaultdict(list)
    for product in (product for product in products if product.id in catalog):
        groups[product.attributes["department"], product.category].append(product.id)
    occasions = [name for name in PHRASES if name not in WEATHERS]
    contradictions, refusal_count = [], 0
    for index in range(QUESTION_COUNT):
        department = rng.choice(["men", "women"])
        base = rng.choices([["top", "bottom"], ["all-body"]], [4, 1])[0]
        categories = [c for c in (*base, "shoes") if rng.random() < 0.85] or base
        categories += rng.sample(["outerwear", "accessory", "top"], rng.choice([0, 0, 1]))
        ids = [rng.choice(groups[department, category]) for category in categories]
        occasion = rng.choice(occasions) if rng.random() < 0.65 else None
        weather = rng.choice(list(WEATHERS)) if rng.random() < 0.4 else None
        result = catalog.score(ids, occasion, weather=weather)
        found = find_contradictions(result.to_dict(), occasion, WEATHERS.get(weather))
        contradictions += [(result.answer, problem) for problem in found]
        refusal_count += result.answer.startswith("No")
        if index < show:
            figures = result.suitability, result.weather.get(WEATHERS.get(weather))
            asked = [f"{n} {f:.0%}" for n, f in zip((occasion, weather), figures, strict=True) if n]
            print([item.name for item in result.items], *asked, "->", result.answer)
    title = f"{len(contradictions)} contradictions in {QUESTION_COUNT} answers"
    print_table(f"{title}, {refusal_count} of them refusals", ["answer", "but"], contradictions)


if __name__ == "__main__":
    main()
