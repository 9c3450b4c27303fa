"""Parses a shopper's query into garments, descriptions, filters and what it is for."""

import re
from dataclasses import dataclass, field

from occasion.runtime.catalog.lexicon import Lexicon, Meaning
from occasion.runtime.catalog.numbers import parse_number
from occasion.runtime.catalog.text_index import Key, build_key, normalize_text, split_tokens
from occasion.runtime.errors import OccasionError

MAX_QUERY_LENGTH = 300
GARMENT_ROLES = ("kind", "category")
_CURRENCY = r"(?:[$€£₹¥]|(?:eur|euros?|usd|dollars?|bucks|gbp|pounds?|quid|inr|rs|rupees?)\b)"
_AMOUNT = rf"(?:{_CURRENCY}\.? ?)?(\d(?:[\d.,]*\d)?)(?![\d%]|[.,]\d)(?: ?{_CURRENCY}|(?!\w))"
# Each pattern with its bounds: a comparison, the index of an amount, and a factor on the amount.
_PRICE_PATTERNS = [
    (re.compile(rf"(?<![\w.,]){pattern}"), bounds)
    for pattern, bounds in {
        rf"between {_AMOUNT} and {_AMOUNT}": ((">=", 0, 1), ("<=", -1, 1)),
        rf"(?:from |between )?{_AMOUNT} ?(?:[-–]|to) ?{_AMOUNT}": ((">=", 0, 1), ("<=", -1, 1)),
        rf"(?:not? more than|not over|up to|at most|max(?:imum)?|within|budget(?: of| is)?|<=) ?"
        rf"{_AMOUNT}": (("<=", 0, 1),),
        rf"(?:at least|not? less than|from|min(?:imum)?|>=) ?{_AMOUNT}": ((">=", 0, 1),),
        rf"(?:under|below|less than|cheaper than|<) ?{_AMOUNT}": (("<", 0, 1),),
        rf"(?:over|above|more than|>) ?{_AMOUNT}": ((">", 0, 1),),
        rf"(?:around|about|roughly) {_AMOUNT}": ((">=", 0, 0.8), ("<=", 0, 1.2)),
        rf"{_AMOUNT} (?:or more|and up|and over)\b": ((">=", 0, 1),),
        rf"{_AMOUNT} (?:or less|or under|and under|max)\b": (("<=", 0, 1),),
        rf"(?={_CURRENCY}|[\d.,]+ ?{_CURRENCY}){_AMOUNT}": (("<=", 0, 1),),
    }.items()
]
_LETTER_SIZE = r"(?:x{0,3}[sl]|m|[2-6]xl)"
_NAMED_SIZE = r"(?:(?:extra|x+)[ -]?)?(?:small|medium|large)"
_NUMBER_SIZE = r"\d{1,2}(?:[.,]5|[a-g]{1,2})?"
_SIZE_PATTERN = re.compile(
    rf"(?<![^\s,])(?:(?:sizes?|sz)[: =]*(?:(?:uk|us|eur?) ?)?"
    rf"({_LETTER_SIZE}|{_NAMED_SIZE}|{_NUMBER_SIZE})|(?:uk|us|eu|w|waist) ?({_NUMBER_SIZE})"
    rf"|in (?:an? )?({_NAMED_SIZE})(?= ?$| ?,| under| for)|({_LETTER_SIZE}))(?![^\s,.?!])"
)


@dataclass(frozen=True)
class Term:
    text: str
    meaning: Meaning | None = None

    @property
    def key(self) -> Key:
        return build_key(self.text)

    @property
    def role(self) -> str | None:
        return self.meaning and self.meaning.role


_DENIM = Term("denim", Meaning("pattern", ("denim",), is_label=True))


@dataclass
class Query:
    garments: list[Term] = field(default_factory=list)  # A product is any one of these,
    colours: list[Term] = field(default_factory=list)  # and of these,
    patterns: list[Term] = field(default_factory=list)  # and of these.
    descriptions: list[Term] = field(default_factory=list)  # other words, such as "leather"
    negations: list[Term] = field(default_factory=list)
    hints: list[Term] = field(default_factory=list)  # words for `options`, which a title may have
    # Of "occasion", "weather", "department" and "price" (low or high), those that are named.
    options: dict[str, str] = field(default_factory=dict)
    filters: dict[str, list[str]] = field(default_factory=dict)  # size and price, as in `where`
    filter_texts: dict[str, str] = field(default_factory=dict)  # the words behind each filter
    corrections: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)  # the other piece in "to go with jeans"


def parse_query(text: str, lexicon: Lexicon) -> Query:
    if len(text) > MAX_QUERY_LENGTH:
        raise OccasionError(
            f"The query has {len(text)} characters. The limit is {MAX_QUERY_LENGTH}."
        )
    query = Query()
    text = _extract_filters(" ".join(normalize_text(text).split()), query)
    typed = split_tokens(re.sub(r"[,/&]", " or ", text))
    words = [lexicon.correct_word(word, is_last=word == typed[-1]) for word in typed]
    query.corrections = {old: new for old, new in zip(typed, words, strict=True) if old != new}
    terms: list[Term] = []
    while words:
        length, meaning = lexicon.match_phrase(words)
        terms.append(Term(" ".join(words[:length]), meaning))
        words = words[length:]
    _assign_terms(_resolve_compounds(_split_lone_phrase(terms, lexicon)), query)
    return query


def _extract_filters(text: str, query: Query) -> str:
    """Move sizes and prices into `query.filters`, and return the rest of `text`."""

    def add_filter(name: str, match: re.Match[str], values: list[str]) -> str:
        query.filters.setdefault(name, []).extend(values)
        query.filter_texts[name] = f"{query.filter_texts.get(name, '')} {match[0]}".strip()
        return match.string[: match.start()] + match.string[match.end() :]

    while match := _SIZE_PATTERN.search(text):
        text = add_filter("size", match, list(filter(None, match.groups())))
    for pattern, bounds in _PRICE_PATTERNS:
        if match := pattern.search(text):
            parsed = [parse_number(amount, money=True) for amount in match.groups()]
            if amounts := sorted(amount for amount in parsed if amount is not None):
                limits = [f"{sign}{amounts[i] * factor:.2f}" for sign, i, factor in bounds]
                text = add_filter("price", match, limits)
    return text


def _split_lone_phrase(terms: list[Term], lexicon: Lexicon) -> list[Term]:
    """Without further context, "black tie" is a tie that is black, and not the dress code."""
    last = terms[-1] if terms else Term("")
    if last.role != "occasion" or any(t.role in (*GARMENT_ROLES, "connector") for t in terms):
        return terms
    parts = [Term(word, lexicon.match_phrase([word])[1]) for word in last.text.split()]
    return terms[:-1] + parts if parts[-1].role in GARMENT_ROLES else terms


def _resolve_compounds(terms: list[Term]) -> list[Term]:
    """The last garment word of a clause is the garment: "boot cut jeans" are jeans."""
    resolved: list[Term] = []
    previous: tuple[int, Meaning] | None = None  # the clause's latest garment, with its index
    for term in terms:
        if term.role == "connector":
            previous = None
        elif term.meaning and term.role in GARMENT_ROLES:
            if previous:
                index, meaning = previous
                if term.role == "category" and meaning.categories == term.meaning.categories:
                    continue  # "Sandal shoes" are as specific as "sandals".
                is_denim = meaning.values == ("jeans",)
                resolved[index] = _DENIM if is_denim else Term(resolved[index].text)
            previous = len(resolved), term.meaning
        resolved.append(term)
    return resolved


def _assign_terms(terms: list[Term], query: Query) -> None:
    connector = clause = ""  # the latest connector, and the latest that opened a clause
    negated: Term | None = None  # the previous term, if it was negated
    for term in terms:
        role, value = term.role, next(iter(term.meaning.values if term.meaning else ()), "")
        if role == "filler":
            continue
        if role == "connector":
            connector = value
            if clause != "match" and (value == "match" or (query.garments and value != "or")):
                clause = value
            continue
        is_negated = connector == "not" or (connector == "or" and negated and negated.role == role)
        negated = term if is_negated else None
        if role == "person" and connector == "for":
            role = "department"
        connector = ""
        if role == "price":
            query.options[role] = "low" if is_negated else value
        elif role in ("occasion", "weather", "department") and not is_negated:
            query.options[role] = value
            query.hints += [] if role == "department" else [Term(term.text)]
        elif clause == "match":
            query.ignored.append(term.text)
        elif is_negated:
            query.negations.append(term)
        elif role in GARMENT_ROLES and clause not in ("with", "for", "in"):
            query.garments.append(term)
        elif role == "colour" and clause != "with":
            query.colours.append(term)
        elif role == "pattern":
            query.patterns.append(term)
        else:  # This includes the belt of a "dress with a belt".
            query.descriptions.append(Term(term.text))
