"""Decodes the encoder's outputs into trait probabilities and item names."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from occasion.runtime.model.garment_words import get_model_kinds
from occasion.runtime.model.manifest import Manifest
from occasion.runtime.model.statements import UNISEX, Statement
from occasion.runtime.outfit.encoded import NO_GARMENT
from occasion.runtime.support.arrays import Arrays, Bools, Floats, Ints

_EPSILON = 1e-6  # keeps a ratio of probabilities finite
_TINY = 1e-30  # the same, within a category that the photo all but rules out
_UNISEX_PROBABILITY = 0.5  # Each department has exactly this in an item stated to be unisex.
_PATTERN_WORDS = {
    "stripes": "striped",
    "check": "checked",
    "dots": "dotted",
    "print": "printed",
    "graphic": "graphic",
    "lace": "lace",
    "glitter": "sparkly",
    "denim": "denim",
}
_CATEGORY_NOUNS = {"all-body": "one-piece", "bottom": "bottoms", "outerwear": "outer layer"}


class AttributeDecoder:
    """An item's `traits` are one row: its probability of each category, then each trait's."""

    def __init__(self, manifest: Manifest) -> None:
        self.thresholds = manifest.thresholds
        self.labels: dict[str, tuple[str, ...]] = {"category": manifest.categories}
        self.labels |= {str(name): names for name, names in manifest.traits.items()}
        ends = np.cumsum([0, *map(len, self.labels.values())]).tolist()
        self._spans = {
            name: slice(*span) for name, span in zip(self.labels, pairwise(ends), strict=True)
        }
        self.width: int = ends[-1]
        self._starts = np.array(ends[:-1])
        self._column_traits = np.repeat(np.arange(len(self.labels)), np.diff(ends))
        kinds = self.labels.get("kind", ())
        # [C, K]: whether a kind belongs to a category.
        self._kind_membership = np.array(
            [
                [manifest.kind_categories.get(kind) == name for kind in kinds]
                for name in manifest.categories
            ],
            np.float32,
        )

    def get_trait(self, traits: Floats, name: str) -> Floats:
        return traits[:, self._spans[name]]

    def build_selector(self, name: str, *labels: str) -> Floats:
        """Weights such that `traits @ selector` is the probability of any of `labels`."""
        weights = np.zeros(self.width, np.float32)
        if name in self.labels:
            weights[self._spans[name]] = [label in labels for label in self.labels[name]]
        return weights

    def compute_probabilities(self, outputs: Arrays) -> Floats:
        """A softmax over each trait's labels, computed for all the traits at once."""
        logits = np.concatenate([outputs[name] for name in self.labels], axis=1)
        exponentials = np.exp(
            logits - np.maximum.reduceat(logits, self._starts, axis=1)[:, self._column_traits]
        )
        return (
            exponentials
            / np.add.reduceat(exponentials, self._starts, axis=1)[:, self._column_traits]
        )

    def apply_categories(self, probabilities: Floats, categories: Ints, stated: Bools) -> Floats:
        """A stated category is certain, and a kind is only as likely as its category."""
        traits = probabilities.astype(np.float32)
        by_category = self.get_trait(traits, "category")
        if stated.any():
            by_category[stated] = np.eye(by_category.shape[1])[categories[stated]]
        if "kind" in self.labels:
            kinds = self.get_trait(traits, "kind")
            kinds += _EPSILON
            totals = np.einsum("nk,ck->nc", kinds, self._kind_membership) + _EPSILON
            kinds *= np.einsum("nc,ck->nk", by_category / totals, self._kind_membership)
        return traits

    def apply_statements(
        self, photo_traits: Floats, statements: Sequence[Statement]
    ) -> tuple[Floats, Ints]:
        """Return the items' traits and categories: what is stated, and otherwise the photo's."""
        traits = photo_traits.copy()
        rows_by_statement = defaultdict(list)
        for row, statement in enumerate(statements):
            rows_by_statement[statement].append(row)
        for statement, rows in rows_by_statement.items():
            if any(statement):
                traits[rows] = self._apply_statement(traits[rows], statement)
        return traits, self.get_trait(traits, "category").argmax(axis=1).astype(np.int32)

    def _apply_statement(self, traits: Floats, statement: Statement) -> Floats:
        names = self.labels["category"]
        by_category = self.get_trait(traits, "category")
        allowed = np.tile([name in statement.categories for name in names], (len(traits), 1))
        if statement.suggested and not statement.categories:
            is_supported = by_category >= self.thresholds.title_category_from
            allowed = is_supported & [name in statement.suggested for name in names]
        categories = np.where(allowed, by_category, -1).argmax(axis=1)
        for category in set(categories[allowed.any(axis=1)].tolist()):
            rows = allowed.any(axis=1) & (categories == category)
            by_category[rows] = np.arange(len(names)) == category
            if "kind" in self.labels:
                kinds = self.get_trait(traits, "kind")
                kinds[rows] = self._restrict_kinds(kinds[rows], category, statement.kinds)
        if colours := self._get_indices("colour", statement.colours):
            by_colour = self.get_trait(traits, "colour")
            by_colour[:] = _choose_among(by_colour, colours)
        if statement.departments and "department" in self.labels:
            by_department = self.get_trait(traits, "department")
            if statement.departments[0] == UNISEX:
                limit = self.thresholds.unisex_mismatch_from if statement.departments[1:] else 2
                by_department[by_department.max(axis=1) < limit] = _UNISEX_PROBABILITY
            elif departments := self._get_indices("department", statement.departments):
                by_department[:] = _choose_among(by_department, departments)
        return traits

    def _get_indices(self, name: str, labels: Sequence[str]) -> list[int]:
        known = self.labels.get(name, ())
        return [known.index(label) for label in labels if label in known]

    def _restrict_kinds(self, kinds: Floats, category: int, stated: Sequence[str]) -> Floats:
        """The probabilities of the kinds, given `category` and that the kind is one of `stated`."""
        is_member = self._kind_membership[category]
        kinds = (kinds + _TINY) * is_member
        kinds /= kinds.sum(axis=1, keepdims=True).clip(_TINY)
        if not stated:
            return kinds
        if not (indices := self._get_indices("kind", get_model_kinds(stated, self.labels["kind"]))):
            return np.zeros_like(kinds)  # The model lacks the kind, and any other would be wrong.
        indices = [index for index in indices if is_member[index]] or indices
        kinds[:, indices[0]] = 1 - kinds[:, indices[1:]].sum(axis=1)
        return _choose_among(kinds, indices)

    def select_labels(self, traits: Floats, categories: Ints, name: str) -> list[str | None]:
        """Each item's most probable label of the trait `name`, or None below its threshold."""
        if name not in self.labels:
            return [None] * len(traits)
        probabilities = self.get_trait(traits, name)
        if name == "kind":  # Only a stated kind may lie outside its category.
            probabilities = probabilities * np.maximum(
                self._kind_membership[categories], probabilities == 1
            )
        labels = self.labels[name]
        minimum = getattr(self.thresholds, f"{name}_from")
        unisex = _UNISEX_PROBABILITY if name == "department" else None
        best = probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1).tolist()
        return [
            UNISEX if probability == unisex else labels[index] if probability >= minimum else None
            for index, probability in zip(*best, strict=True)
        ]

    def describe_items(self, traits: Floats, categories: Ints) -> list[dict[str, Any]]:
        """The `category`, `name`, `kind`, `colour` and `department` of each item."""
        descriptions: list[dict[str, Any]] = []
        names = ("kind", "colour", "pattern", "department")
        for index, kind, colour, pattern, department in zip(
            categories.tolist(),
            *(self.select_labels(traits, categories, name) for name in names),
            strict=True,
        ):
            if index == NO_GARMENT:
                descriptions.append({"category": None})
                continue
            category = self.labels["category"][index]
            adjective = None if kind == "jeans" else _PATTERN_WORDS.get(pattern)
            noun = kind or _CATEGORY_NOUNS.get(category, category)
            name = " ".join(filter(None, (colour, adjective, noun)))
            labels = {"kind": kind, "colour": colour, "department": department}
            descriptions.append({"category": category, "name": name, **labels})
        return descriptions


def _choose_among(probabilities: Floats, indices: list[int]) -> Floats:
    """One-hot rows for the most probable of `indices`."""
    chosen = np.array(indices)[probabilities[:, indices].argmax(axis=1)]
    return np.eye(probabilities.shape[1], dtype=np.float32)[chosen]
