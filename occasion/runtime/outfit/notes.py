"""The notes of a result: what the caller should know besides the scores."""

from collections.abc import Mapping, Sequence

from occasion.runtime.outfit.dress_rules import REQUIRED_CATEGORIES, get_covered_categories
from occasion.runtime.result import Note, ResultItem, describe_item

NO_WORN_VERDICT = Note(
    "no-worn-verdict", "This model cannot tell whether worn garments go together."
)
_SINGLE_GARMENT = Note("single-garment", "One garment cannot clash. Add another for a verdict.")


def find_missing_categories(items: Sequence[ResultItem], known: Sequence[str]) -> dict[str, str]:
    """Each missing category with its phrase."""
    present = {name for item in items for name in get_covered_categories(item.category, item.kind)}
    expected = set(known) - present
    return {name: phrase for name, phrase in REQUIRED_CATEGORIES.items() if name in expected}


def build_person_note(item: ResultItem, index: int) -> Note:
    advice = "To score all that they wear, use --worn (score_worn in Python)."
    return Note("looks-worn", f"{describe_item(item, index)} shows a whole person. {advice}")


def build_notes(
    items: Sequence[ResultItem],
    counted: Sequence[int],
    missing: Mapping[str, str],
    shows_person: Sequence[bool],
    worn: bool,
) -> list[Note]:
    """`counted` are the indices of the `items` that were scored."""
    notes = [build_person_note(item, i) for i, item in enumerate(items) if shows_person[i]]
    for index, item in enumerate(items):
        name = describe_item(item, index)
        if item.category is None:
            notes.append(Note("no-garment", f"No garment was found in {name}, so it was left out."))
        elif index not in counted:
            notes.append(Note("repeated", f"{name} is a repeat, and counts once."))
    if len(counted) == 1:
        return [*notes, _SINGLE_GARMENT]
    for category, phrase in missing.items():
        text = f"The picture does not show {phrase}." if worn else f"The outfit lacks {phrase}."
        notes.append(Note(f"missing-{category}", text))
    if sum(items[index].category == "shoes" for index in counted) > 1:
        notes.append(Note("extra-shoes", "The outfit has more than one pair of shoes."))
    return notes
