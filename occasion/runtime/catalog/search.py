"""Search by words or by a photo. Each part of a query narrows the candidates and rescores them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from occasion.runtime.catalog.departments import Departments, parse_department
from occasion.runtime.catalog.filters import Where
from occasion.runtime.catalog.lexicon import Lexicon
from occasion.runtime.catalog.lookup import CatalogItem, Lookup
from occasion.runtime.catalog.query import GARMENT_ROLES, Query, Term, parse_query
from occasion.runtime.catalog.rule_masks import RuleMasks
from occasion.runtime.catalog.sizes import ONE_SIZE
from occasion.runtime.catalog.styling import select_top_indices
from occasion.runtime.catalog.text_index import TextIndex, build_key
from occasion.runtime.model.garment_words import NARROWER_KINDS
from occasion.runtime.outfit import dress_rules
from occasion.runtime.outfit.question import Question, Weather
from occasion.runtime.result import Note
from occasion.runtime.support.arrays import Bools, Floats, Ints

# Only public columns are searched, so that results reveal nothing about private ones.
_TITLE_COLUMNS = ("title", "colour", "shop_category", "brand", "pattern", "material", "wear")
# Labels that a search for another label also finds, at `_RELATED_WEIGHT`.
_RELATED_LABELS = NARROWER_KINDS | {
    "blue": ("navy", "light blue"),
    "green": ("khaki",),
    "red": ("burgundy",),
    "white": ("cream",),
}
_RELATED_WEIGHT = 0.5
# The score of a word that is in the description, and the most that its vector alone can give.
_DESCRIPTION_WEIGHT, _VECTOR_WEIGHT = 0.6, 0.7
_MIN_RELEVANCE = 0.3  # of a product to each required part of a query
_MIN_FACTOR = 0.05  # so that a product which lacks one description still ranks by the others
_MIN_DEPARTMENT_FIT = 0.2
_SUITABILITY_EXPONENT = 0.5
_PRICE_QUANTILE = 1 / 3  # "Cheap" and "expensive" keep this fraction of the candidates.
_EXTRA_WEIGHT = 0.3  # of what is not clothing, if a query names only an occasion or the weather
_CLOTHING = ("outerwear", "top", "all-body", "bottom")


@dataclass(frozen=True)
class Match(CatalogItem):
    score: float = 0.0


class Matches(list[Match]):
    """Best first. `notes` names corrected and ignored words, and why the list is empty."""

    def __init__(self, matches: Iterable[Match], notes: Sequence[Note]) -> None:
        super().__init__(matches)
        self.notes = list(notes)


class _Candidates:
    """The catalogue rows that remain, with their scores from 0 to 1."""

    def __init__(self, allowed: Bools) -> None:
        self.rows: Ints = np.flatnonzero(allowed)
        self.scores: Floats = np.ones(len(self.rows), np.float32)
        self.requirements: list[str] = []  # up to the first that left no row

    def require(self, text: str, factors: Floats | Bools, minimum: float = _MIN_RELEVANCE) -> None:
        if len(self.rows):
            kept = factors >= minimum
            self.rows, self.scores = self.rows[kept], (self.scores * factors)[kept]
            self.requirements.append(text)


class Search:
    """For one version of a catalogue."""

    def __init__(
        self, lookup: Lookup, rules: RuleMasks, word_vectors: Mapping[str, Floats]
    ) -> None:
        self._lookup, self._excluded = lookup, rules.excluded
        self._boosts = rules.boosts / rules.boosts.max(initial=1)  # so that no score exceeds 1
        self._decoder = lookup.outfit_scorer.decoder
        self._manifest = lookup.outfit_scorer.manifest
        self._vectors = {build_key(word): vector for word, vector in word_vectors.items()}

    @cached_property
    def _texts(self) -> tuple[TextIndex, TextIndex]:
        """Titles, and descriptions. In a catalogue without titles, those are the titles."""
        attributes = self._lookup.contents.listing.attributes

        def build_index(*names: str) -> TextIndex:
            columns = [attributes[name] for name in names if name in attributes]
            rows = zip(self._excluded.tolist(), *columns, strict=True)
            return TextIndex("" if excluded else " ".join(cells) for excluded, *cells in rows)

        if "title" in attributes:
            return build_index(*_TITLE_COLUMNS), build_index("description")
        return build_index("description", *_TITLE_COLUMNS), build_index()

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self._manifest, self._lookup.outfit_scorer.dress_codes, self._texts)

    @cached_property
    def _departments(self) -> Departments:
        return Departments(self._lookup)

    def find_similar(
        self,
        semantic: Floats,
        question: Question,
        top: int,
        where: Where | None,
        department: str | None,
    ) -> Matches:
        candidates = _Candidates(self._lookup.compute_mask(where) & ~self._excluded)
        candidates.scores *= (1 + self._multiply("semantic", semantic, candidates.rows)) / 2
        self._apply_purpose(candidates, question, department)
        return self._build_matches(candidates, top, [])

    def find_words(
        self,
        text: str,
        occasion: str | None,
        weather: Weather | None,
        top: int,
        where: Where | None,
        department: str | None,
    ) -> Matches:
        """An occasion, weather or department in `text` replaces the argument."""
        query = parse_query(text, self._lexicon)
        options = query.options
        question = self._lookup.outfit_scorer.parse_question(
            options.get("occasion", occasion),
            options.get("weather", weather) if self._manifest.weathers else weather,
        )
        candidates = self._select_candidates(query, where)
        for terms in filter(None, (query.garments, query.colours, query.patterns)):
            scores = [self._score_label(term, candidates.rows) for term in terms]
            candidates.require(" or ".join(term.text for term in terms), np.max(scores, axis=0))
        unknown = [term.text for term in query.descriptions if not self._knows_term(term)]
        self._apply_descriptions(candidates, query, unknown)
        self._apply_purpose(candidates, question, options.get("department", department))
        ignored = query.ignored + self._apply_filters(candidates, query)
        return self._build_matches(candidates, top, list(_build_notes(query, unknown, ignored)))

    def _select_candidates(self, query: Query, where: Where | None) -> _Candidates:
        lookup, filters = self._lookup, self._lookup.parse_filters(where)
        if query.options.get("department") != "kids":
            return _Candidates(lookup.compute_mask(filters) & ~self._excluded)
        del query.options["department"]
        has_ages = lookup.filters.has_column("age_group")
        filters = {"age_group": ["kids"]} | filters if has_ages else filters
        candidates = _Candidates(lookup.compute_mask(filters) & ~self._excluded)
        is_for_kids = np.zeros(len(lookup.rows), bool)
        if has_ages:
            is_for_kids = lookup.filters.get_column("age_group").matches(["kids"])
        candidates.require("for children", is_for_kids[candidates.rows])
        return candidates

    def _apply_descriptions(
        self, candidates: _Candidates, query: Query, unknown: list[str]
    ) -> None:
        has_purpose = bool(query.options.keys() & {"occasion", "weather"})
        has_subject = bool(query.garments) or has_purpose
        is_blank = not any(value for name, value in vars(query).items() if name != "corrections")
        if not has_subject and (unknown or query.ignored or is_blank):
            # An unknown word may be the product itself, as in "red lipstick".
            candidates.require(" ".join(unknown) or "these words", np.zeros(len(candidates.rows)))
        for term in query.descriptions:
            if term.text not in unknown:
                scores = self._score_words(term, candidates.rows)
                if has_subject:
                    candidates.scores *= np.maximum(scores, _MIN_FACTOR)
                else:
                    candidates.require(term.text, scores)
        for term in query.negations:
            rows = candidates.rows
            if term.role in (*GARMENT_ROLES, "colour", "pattern"):
                scores = self._score_label(term, rows)
                limit = self._manifest.thresholds.negated_term_from
            else:  # A word's vector only compares products, so it ranks them and excludes none.
                candidates.scores *= 1 - self._score_words(term, rows)
                scores, limit = self._score_text(term, rows), _MIN_RELEVANCE
            candidates.require(f"not {term.text}", 1 - scores, 1 - limit)
        for term in query.hints:
            candidates.scores *= 0.6 + 0.4 * self._texts[0].find_rows(term.key)[candidates.rows]
        if has_purpose and not query.garments:
            is_clothing = self._match_categories(_CLOTHING, candidates.rows)
            candidates.scores *= np.where(is_clothing, 1, _EXTRA_WEIGHT)
        if all(term.role != "kind" for term in query.garments):  # A bra is not the first "top".
            undressed = self._get_probability("kind", dress_rules.UNDRESSED_KINDS, candidates.rows)
            candidates.scores *= np.maximum(1 - undressed, _MIN_FACTOR)

    def _apply_purpose(
        self, candidates: _Candidates, question: Question, department: str | None
    ) -> None:
        arrays = self._lookup.arrays
        if department is not None:
            department = parse_department(department)
            fits = self._departments.fits[department][candidates.rows]
            candidates.require(f"for {department}", fits, _MIN_DEPARTMENT_FIT)
        if code := question.dress_code:
            forbidden = self._get_probability("kind", code.forbidden_kinds, candidates.rows)
            candidates.require(f"for {code.name}", 1 - forbidden, 0.5)
        rows = candidates.rows
        fits = np.ones(len(rows))
        if question.occasion is not None:
            fits = question.get_suitability(arrays["suits"][rows])
        if question.weather:
            open_shoes = self._get_probability("kind", dress_rules.OPEN_SHOES, rows)
            fits = fits * question.compute_weather_fit(arrays["weather"][rows], open_shoes)
        candidates.scores *= fits.clip(1e-4) ** _SUITABILITY_EXPONENT

    def _apply_filters(self, candidates: _Candidates, query: Query) -> list[str]:
        """Apply sizes and prices, and return the words for those that the catalogue lacks."""
        filters, ignored = self._lookup.filters, []
        for name, values in query.filters.items():
            columns = list(filter(filters.has_column, [name, f"shoe_{name}"]))
            if not columns:
                ignored.append(query.filter_texts[name])
                continue
            values = [*values, ONE_SIZE] if name == "size" else values
            passes = np.any([filters.get_column(each).matches(values) for each in columns], axis=0)
            candidates.require(query.filter_texts[name], passes[candidates.rows])
        if len(query.filters) > 1 and filters.has_column("size_prices") and not ignored:
            passes = filters.compute_mask(query.filters, hide=False)
            candidates.require("that size at that price", passes[candidates.rows])
        if level := query.options.get("price"):
            text = "cheap" if level == "low" else "expensive"
            prices = self._lookup.get_prices(None)[candidates.rows] * (1 if level == "low" else -1)
            if np.isfinite(prices).any():
                candidates.require(text, prices <= np.nanquantile(prices, _PRICE_QUANTILE))
            elif len(prices):
                ignored.append(text)
        return ignored

    def _build_matches(self, candidates: _Candidates, top: int, notes: list[Note]) -> Matches:
        if not len(candidates.rows):
            requirements = ", ".join(candidates.requirements)
            text = f"Nothing matches: {requirements}." if requirements else "No item is on offer."
            return Matches([], [*notes, Note("no-match", text)])
        candidates.scores *= self._boosts[candidates.rows]
        best = select_top_indices(candidates.scores, top)
        items = self._lookup.get_items(candidates.rows[best].tolist())
        scores = candidates.scores[best].tolist()
        return Matches(
            (Match(**vars(item), score=s) for item, s in zip(items, scores, strict=True)), notes
        )

    def _knows_term(self, term: Term) -> bool:
        in_text = (all(map(text.has_stem, term.key)) for text in self._texts)
        return term.key in self._vectors or any(in_text)

    def _score_label(self, term: Term, rows: Ints) -> Floats:
        """The relevance of `rows` to a word for a garment, a colour or a pattern."""
        assert term.meaning
        role, labels, is_label, categories = term.meaning
        if role == "category":
            # Squared, so that a doubtful photo does not pass for a category that the shop lacks.
            probabilities = self._get_probability(role, categories, rows) ** 2
            return probabilities * self._match_categories(categories, rows)
        if {"top", "outerwear"} & set(categories):  # Shops and models draw that line differently.
            categories = (*categories, "top", "outerwear")
        has_category = bool(set(categories) & set(self._manifest.categories))
        in_category = self._match_categories(categories, rows) if has_category else True
        if not set(labels) & set(self._decoder.labels.get(role, ())):
            # A vector always has a nearest product, so it must not stand in for a missing garment.
            if role == "kind" and "kind" in self._decoder.labels:
                return (self._texts[0].find_rows(term.key)[rows] & in_category).astype(np.float32)
            return self._score_words(term, rows) * in_category
        related = {other for label in labels for other in _RELATED_LABELS.get(label, ())}
        scores = self._get_probability(role, labels, rows)
        scores += _RELATED_WEIGHT * self._get_probability(role, related - set(labels), rows)
        scores *= in_category
        if role == "kind" and scores.max(initial=0) < self._manifest.thresholds.kind_from:
            scores[:] = 0  # No product is likely enough to be named as one.
        if is_label and role != "pattern":  # The traits already hold what the feed states.
            return scores
        # A floral is one print among many, and the word itself tells which.
        scores = np.maximum(scores, 0.8 * self._texts[0].find_rows(term.key)[rows] * in_category)
        relevant = np.flatnonzero(scores >= _MIN_RELEVANCE)
        factors = 0.3 + 0.7 * self._score_words(term, rows[relevant])
        scores[relevant] = _MIN_RELEVANCE + (scores[relevant] - _MIN_RELEVANCE) * factors
        return scores

    def _score_text(self, term: Term, rows: Ints) -> Floats:
        titles, descriptions = (text.find_rows(term.key)[rows] for text in self._texts)
        scores: Floats = np.maximum(0.95 * titles, _DESCRIPTION_WEIGHT * descriptions)
        return scores

    def _score_words(self, term: Term, rows: Ints) -> Floats:
        """The relevance of `rows` by their text, and by the word's vector among themselves."""
        scores = self._score_text(term, rows)
        if term.key in self._vectors and len(rows):
            cosines = self._multiply("semantic", self._vectors[term.key], rows)
            cosines -= cosines.mean()
            similarities = (cosines / max(float(cosines.max()), 1e-6)).clip(0, 1) ** 2
            scores += (1 - scores) * _VECTOR_WEIGHT * similarities
        return scores

    def _match_categories(self, names: Iterable[str], rows: Ints) -> Bools:
        indices = [index for index, name in enumerate(self._manifest.categories) if name in names]
        return np.isin(self._lookup.arrays["categories"][rows], indices)

    def _get_probability(self, trait: str, labels: Iterable[str], rows: Ints) -> Floats:
        traits, total = self._lookup.arrays["traits"], np.zeros(len(rows), np.float32)
        for column in np.flatnonzero(self._decoder.build_selector(trait, *labels)):
            total += traits[:, column][rows]
        return total

    def _multiply(self, name: str, vector: Floats, rows: Ints) -> Floats:
        """Gathering rows costs more than multiplying, unless they are few."""
        matrix = self._lookup.arrays[name]
        if 4 * len(rows) < len(matrix):
            return np.einsum("ns,s->n", matrix[rows], vector)
        return np.einsum("ns,s->n", matrix, vector)[rows]


def _build_notes(query: Query, unknown: list[str], ignored: list[str]) -> Iterator[Note]:
    if pairs := [f"“{typed}” as “{known}”" for typed, known in query.corrections.items()]:
        yield Note("corrected-words", f"Read {', '.join(pairs)}.")
    if unknown:
        yield Note("unknown-words", f"Words not recognised: {', '.join(unknown)}.")
    if ignored:
        yield Note("ignored-words", f"Searched without: {', '.join(ignored)}.")
