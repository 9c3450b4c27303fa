"""What an owner, a feed or a host application states about an item, as opposed to its photo."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.colours import find_colours
from occasion.runtime.model.garment_words import (
    CATEGORY_BY_KIND,
    GARMENT_BY_PHRASE,
    Garment,
    fits_categories,
    narrow_garment,
)
from occasion.runtime.model.labels import DEPARTMENTS, get_label_index, normalize_label
from occasion.runtime.model.manifest import Labels

UNISEX = "unisex"
STATED_FIELDS = ("category", "kind", "colour", "department")
_DEPARTMENT_SYNONYMS = {
    **dict.fromkeys(("man", "mens", "men's", "male", "menswear"), "men"),
    **dict.fromkeys(("woman", "womens", "women's", "female", "womenswear", "ladies"), "women"),
}


class Statement(NamedTuple):
    """The labels that each trait may have. The photo chooses among them, or freely if none.

    A catalogue stores `serialize()`, whose first two fields are those of format 2.
    """

    categories: tuple[str, ...] = ()
    # Categories that no column gives. Without `categories`, the photo must support them.
    suggested: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()  # The first applies unless the photo shows another.
    colours: tuple[str, ...] = ()
    departments: tuple[str, ...] = ()  # After `UNISEX`, those that a confident photo may choose.

    def serialize(self) -> str:
        return _serialize_statement(self)

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(text: str) -> "Statement":
        parts = text.split(";")[: len(Statement._fields)]
        return Statement(*(tuple(filter(None, part.split("|"))) for part in parts))

    def override(self, other: "Statement") -> "Statement":
        """`self`, with `other` filling what it leaves open and does not contradict."""
        garment = Garment(other.categories or other.suggested, other.kinds)
        if self.categories:
            garment = narrow_garment(Garment(self.categories, self.kinds), garment, is_exact=True)
            other = other._replace(categories=garment.categories, suggested=(), kinds=garment.kinds)
        return other._replace(
            colours=self.colours or other.colours, departments=self.departments or other.departments
        )


@lru_cache(maxsize=4096)
def _serialize_statement(statement: Statement) -> str:
    return ";".join(map("|".join, statement)).rstrip(";")


def find_exact_kind(text: str, kind_categories: Mapping[str, str]) -> Garment:
    """The kind whose label `text` is, among the model's and then the standard ones."""
    for table in (kind_categories, CATEGORY_BY_KIND):
        for kind, category in table.items():
            if normalize_label(kind) == normalize_label(text):
                return Garment((category,), (kind,))
    return Garment()


def parse_kind(text: str, labels: Labels) -> Garment:
    """A label, or a word such as "sneakers". Anything else raises."""
    kinds = labels.traits.get("kind", ())
    if kinds and isinstance(text, str):
        garment = find_exact_kind(text, labels.kind_categories)
        garment = (
            garment if garment.kinds else GARMENT_BY_PHRASE.get(normalize_label(text), garment)
        )
        if garment.categories:
            return garment
    return Garment(labels.categories, (kinds[get_label_index(text, kinds, "kind")],))


def parse_colour(text: str, labels: Labels) -> tuple[str, ...]:
    """A label, or words such as "dark gray". Anything else raises."""
    colours = labels.traits.get("colour", ())
    is_label = not isinstance(text, str) or normalize_label(text) in colours
    named = () if is_label else tuple(name for name in find_colours(text) if name in colours)
    return named or (colours[get_label_index(text, colours, "colour")],)


def parse_statement(
    labels: Labels,
    category: str | None = None,
    kind: str | None = None,
    colour: str | None = None,
    department: str | None = None,
) -> Statement:
    """Validate the values of an `Item` or of a correction."""
    garment = Garment() if kind is None else parse_kind(kind, labels)
    if category is not None:
        name = labels.categories[get_label_index(category, labels.categories, "category")]
        kinds = tuple(each for each in garment.kinds if fits_categories(each, [name]))
        if kind is not None and not kinds and name not in garment.categories:
            raise OccasionError(
                f"The kind {kind!r} is in the category {garment.categories[0]}, not {name}. "
                "Give only one of them."
            )
        garment = Garment((name,), kinds or garment.kinds)
    departments: tuple[str, ...] = ()
    if department is not None:
        names = (*DEPARTMENTS, UNISEX)
        word = _DEPARTMENT_SYNONYMS.get(normalize_label(str(department)), department)
        departments = (names[get_label_index(word, names, "department")],)
    colours = () if colour is None else parse_colour(colour, labels)
    return Statement(garment.categories, (), garment.kinds, colours, departments)
