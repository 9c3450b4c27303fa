"""English phrases that reasons and answers share."""

from collections.abc import Sequence

_OCCASIONS = {
    "casual": "everyday wear",
    "cocktail party": "a cocktail party",
    "dating": "a date",
    "party": "a party",
    "wedding guest": "a wedding",
    "weekend": "a holiday weekend",  # The label means shorts and sundresses, not any Saturday.
}
_PLURAL_VERBS = {"is": "are", "does": "do", "has": "have", "clashes": "clash"}


def format_occasion(name: str) -> str:
    """The phrase that follows "for" in a sentence."""
    return _OCCASIONS.get(name, name)


def format_weather(name: str) -> str:
    return f"{'rainy' if name == 'rain' else name} weather"


def conjugate_verb(subject: str, verb: str = "is") -> str:
    """`verb` is in the third person singular, and is put in the plural if `subject` is."""
    is_plural = subject.endswith("s") and not subject.endswith("ss")
    return _PLURAL_VERBS.get(verb, verb[:-1]) if is_plural else verb


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def format_clause(text: str) -> str:
    return text[0].lower() + text[1:-1]
