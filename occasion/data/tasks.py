"""The paper's two tasks: real against synthetic outfits, and fill in the blank."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from occasion.data.dataset import (
    SPLITS,
    Dataset,
    Outfit,
    Problem,
    normalize_split,
    raise_for_fatal_problems,
)
from occasion.data.join import get_joined_id
from occasion.data.products import Product
from occasion.runtime.model.labels import normalize_label
from occasion.runtime.support.directories import find_table
from occasion.runtime.support.table import Row, read_table, write_table

_NEGATIVES_PER_OUTFIT = 3
_CHOICE_COUNT = 4
_MAX_DRAWS = 30


@dataclass(frozen=True)
class BlankQuestion:
    items: tuple[str, ...]
    choices: tuple[str, ...]
    answer: str
    occasion: str | None = None


@dataclass
class Tasks:
    compatibility: list[tuple[tuple[str, ...], bool]] = field(default_factory=list)
    blanks: list[BlankQuestion] = field(default_factory=list)

    def items(self) -> list[str]:
        groups = [items for items, _ in self.compatibility]
        groups += [blank.items + blank.choices for blank in self.blanks]
        return list(dict.fromkeys(item for group in groups for item in group))


def get_negative_group(product: Product) -> tuple[str | None, str | None]:
    """Return the key that negatives must share, so that category and season give no hint."""
    return product.category, product.attributes.get("season")


def make_tasks(outfits: Sequence[Outfit], products: Mapping[str, Product], seed: int = 0) -> Tasks:
    rng = random.Random(seed)
    outfits = [outfit for outfit in outfits if outfit.is_good]
    # One entry per use, so that item frequencies match between real and synthetic outfits.
    pools = defaultdict(list)
    for outfit in outfits:
        for item in outfit.items:
            pools[get_negative_group(products[item])].append(item)

    def sample_negatives(item: str, excluded: Iterable[str], count: int) -> list[str]:
        pool = pools[get_negative_group(products[item])]
        seen = set(excluded)
        negatives: list[str] = []
        for _ in range(_MAX_DRAWS):
            if (candidate := rng.choice(pool)) not in seen:
                seen.add(candidate)
                negatives.append(candidate)
            if len(negatives) == count:
                break
        return negatives

    real = {frozenset(outfit.items) for outfit in outfits}
    tasks = Tasks()
    for outfit in outfits:
        tasks.compatibility.append((outfit.items, True))
        for _ in range(_NEGATIVES_PER_OUTFIT):
            synthetic: list[str] = []
            for item in outfit.items:
                synthetic += sample_negatives(item, [*outfit.items, *synthetic], 1) or [item]
            if frozenset(synthetic) not in real:
                tasks.compatibility.append((tuple(synthetic), False))
        for item in outfit.items:
            others = tuple(other for other in outfit.items if other != item)
            distractors = sample_negatives(item, outfit.items, _CHOICE_COUNT - 1)
            if len(distractors) == _CHOICE_COUNT - 1 and not any(
                frozenset((*others, w)) in real for w in distractors
            ):
                choices = tuple(rng.sample([item, *distractors], _CHOICE_COUNT))
                tasks.blanks.append(BlankQuestion(others, choices, item, outfit.occasion))
    return tasks


def read_stored_tasks(dataset: Dataset) -> tuple[dict[str | None, Tasks], list[Problem]]:
    """Return the tasks in the data set's tables by split, and their validation problems."""
    tasks: dict[str | None, Tasks] = defaultdict(Tasks)
    problems: list[Problem] = []

    def read_rows(name: str, *columns: str) -> Iterator[tuple[Path, Row, Tasks]]:
        if (path := find_table(dataset.directory, name)) is None:
            return
        for row in read_table(path, "split", "items", *columns):
            ids = row.split_cell("items") + row.split_cell("choices")
            messages = [f"unknown item {item!r}" for item in ids if item not in dataset.products]
            if (split := normalize_split(row.get_text("split"))) not in SPLITS:
                messages.append(f"the split {row.get_text('split')!r} is not train, valid or test")
            if not row.split_cell("items"):
                messages.append("no items")
            problems.extend(Problem(path, row.line, message) for message in messages)
            yield path, row, tasks[split]

    for path, row, split_tasks in read_rows("compatibility", "compatible"):
        text = row.get_text("compatible").casefold()
        label = {"false": 0, "true": 1}.get(text, row.parse_integer("compatible"))
        if label not in (0, 1):
            problems.append(Problem(path, row.line, "compatible must be 0 or 1"))
        split_tasks.compatibility.append((tuple(row.split_cell("items")), label == 1))
    for path, row, split_tasks in read_rows("fill_in_the_blank", "choices", "answer"):
        items, choices = tuple(row.split_cell("items")), tuple(row.split_cell("choices"))
        if (answer := row.get_id("answer")) not in choices:
            problems.append(Problem(path, row.line, "the answer is not among the choices"))
        occasion = normalize_label(row.get_text("occasion")) or None
        split_tasks.blanks.append(BlankQuestion(items, choices, answer, occasion))
    return tasks, problems


def load_tasks(dataset: Dataset, split: str) -> Tasks:
    """Return the stored tasks of `split`, and generate seeded ones for a missing kind."""
    if dataset.parts:
        return _join_tasks(dataset, split)
    by_split, problems = read_stored_tasks(dataset)
    raise_for_fatal_problems(problems)
    tasks = by_split[split]
    if tasks.compatibility and tasks.blanks:
        return tasks
    generated = make_tasks(dataset.split(split), dataset.products)
    return Tasks(tasks.compatibility or generated.compatibility, tasks.blanks or generated.blanks)


def _join_tasks(dataset: Dataset, split: str) -> Tasks:
    """Join the tasks of the unrated parts, which train the taste model, or else of all parts."""
    unrated = [part for part in dataset.parts if not any(o.rating for o in part.outfits)]
    joined = Tasks()
    for part in unrated or dataset.parts:
        tasks = load_tasks(part, split)
        get_id = {item: get_joined_id(part, item) for item in tasks.items()}.__getitem__
        for items, is_real in tasks.compatibility:
            joined.compatibility.append((tuple(map(get_id, items)), is_real))
        for blank in tasks.blanks:
            items, choices = tuple(map(get_id, blank.items)), tuple(map(get_id, blank.choices))
            answer = get_id(blank.answer)
            joined.blanks.append(BlankQuestion(items, choices, answer, blank.occasion))
    return joined


def write_tasks(by_split: Mapping[str, Tasks], directory: Path) -> None:
    outfit_rows, blank_rows = [], []
    for split, tasks in by_split.items():
        for items, is_real in tasks.compatibility:
            outfit_rows.append([split, str(int(is_real)), "|".join(items)])
        for blank in tasks.blanks:
            item_cell, choice_cell = "|".join(blank.items), "|".join(blank.choices)
            blank_rows.append([split, blank.occasion, item_cell, choice_cell, blank.answer])
    write_table(directory / "compatibility.csv", ["split", "compatible", "items"], outfit_rows)
    columns = ["split", "occasion", "items", "choices", "answer"]
    write_table(directory / "fill_in_the_blank.csv", columns, blank_rows)
