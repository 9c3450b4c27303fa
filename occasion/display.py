"""Terminal output. File names and catalogue text are escaped, never parsed as markup."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from occasion.runtime.outfit.answer import REFUSALS
from occasion.runtime.outfit.phrases import format_weather
from occasion.runtime.result import Result, ResultItem, describe_item
from occasion.runtime.support.progress import escape_control_characters

if TYPE_CHECKING:
    from occasion.bench.runner import Timing
    from occasion.runtime.catalog.search import Match
    from occasion.runtime.catalog.suggestions import Advice, Look, Swap
    from occasion.runtime.outfit.explain import Explanation

_COLOURS = {"works": "green", "borderline": "yellow", "clashes": "red", None: "default"}
_PAIRS_SHOWN = 3


def _make_text(content: object, style: str = "") -> Text:
    return Text(escape_control_characters(str(content)), style)


def _print(*parts: RenderableType) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for part in parts:
        console.print(part)


def _make_table(rows: Iterable[Sequence[object]], *headings: str) -> Table:
    rows = list(rows)
    titles = headings or [""] * max(map(len, rows), default=0)
    columns = [Column(_make_text(title), overflow="fold") for title in titles]
    table = Table(*columns, box=None, show_header=bool(headings), header_style="dim")
    for row in rows:
        table.add_row(*(c if isinstance(c, Text | ProgressBar) else _make_text(c) for c in row))
    return table


def _make_bar(fraction: float, colour: str = "cyan") -> tuple[ProgressBar, str]:
    """The percentage is rounded down, so that 50% never stands beside "could do"."""
    return ProgressBar(
        1, fraction, 24, complete_style=colour, finished_style=colour
    ), f"{math.floor(100 * fraction):3}%"


def _format_effect(effect: float) -> Text:
    return Text(f"{effect:+4.0%}", "green" if effect >= 0 else "red")


def _get_item_id(item: ResultItem) -> str:
    return item.id or item.source or ""


def _format_summary(result: Result) -> str:
    suffix = "" if result.suitability is None else f", suits {result.suitability:.0%}"
    return f"{result}{suffix}"


def show_result(result: Result, title: str | None = None) -> None:
    colour = _COLOURS[result.verdict]
    rows: list[Sequence[object]] = []
    if result.compatibility is not None:
        rows += [(result.verdict, *_make_bar(result.compatibility, colour)), ()]
    for name, probability in sorted(result.suits.items(), key=lambda pair: -pair[1]):
        rows.append((f"suits {name}", *_make_bar(probability)))
    if result.weather:
        rows.append(())
    for name, probability in result.weather.items():
        rows.append((format_weather(name), *_make_bar(probability, "magenta")))
    if title:
        _print(_make_text(title, "bold"))
    is_refusal = result.answer.startswith(REFUSALS)
    _print(_make_text(result.answer, f"bold {'red' if is_refusal else colour}"))
    _print(
        *(_make_text(f"- {r.text}") for r in result.reasons if r.text[1:-1] not in result.answer)
    )
    items = [
        (item.name or "-", item.box or describe_item(item, i))
        for i, item in enumerate(result.items)
    ]
    _print("", _make_table(rows), "", _make_table(items), "")
    _print(*(_make_text(f"Note: {note.text}", "yellow") for note in result.notes))
    _print(_make_text(result.backend, "dim"))


def show_explanation(explanation: "Explanation") -> None:
    items = explanation.result.items

    def format_item(index: int) -> str:
        return f"{items[index].name} ({index + 1})"

    item_rows = []
    for part in explanation.items:
        mark = "weakest" if part.index == explanation.weakest else ""
        effect = _format_effect(part.effect)
        item_rows.append((format_item(part.index), effect, part.pulls_toward or "", mark))
    pairs = explanation.pairs[:_PAIRS_SHOWN] + explanation.pairs[_PAIRS_SHOWN:][-_PAIRS_SHOWN:]
    rows = [
        (f"{format_item(pair.first)} + {format_item(pair.second)}", _format_effect(pair.effect))
        for pair in pairs
    ]
    _print("", _make_table(item_rows, "piece", "effect", "pulls toward", ""), "")
    _print(_make_table(rows, "pair", "effect"), "")


def show_ranking(entries: Sequence[tuple[str, float, Result | None]], notes: bool = True) -> None:
    rows = [
        (rank, name, *_make_bar(score), result.answer if result else "no garment")
        for rank, (name, score, result) in enumerate(entries, start=1)
    ]
    _print(_make_table(rows))
    for name, _, result in entries:
        if result and notes:
            _print(*(_make_text(f"{name}: {note.text}", "yellow") for note in result.notes))


def _format_item_cells(item: ResultItem) -> tuple[str, ...]:
    attributes = getattr(item, "attributes", {})
    title = attributes.get("title") or attributes.get("description", "")
    price, size = attributes.get("price", ""), attributes.get("size", "")
    return item.name or "-", _get_item_id(item), title, price, size


def _print_titled_table(title: str, rows: Iterable[Sequence[object]], *headings: str) -> None:
    _print(_make_text(title, "bold"), _make_table(rows, *headings))


def show_items(title: str, items: Sequence[ResultItem]) -> None:
    _print_titled_table(title, map(_format_item_cells, items))


def show_looks(looks: Sequence["Look"], prefix: str = "") -> None:
    from occasion.runtime.catalog.reports import list_look_remarks

    for rank, look in enumerate(looks, start=1):
        show_items(f"{prefix}{rank}. {look.result.answer}", look.items)
        _print(*(_make_text(f" {remark}") for remark in list_look_remarks(look)), "")


def show_swaps(title: str, swaps: Sequence["Swap"]) -> None:
    rows = []
    for swap in swaps:
        removed, added = (f"{item.name} {_get_item_id(item)}" for item in (swap.remove, swap.add))
        rows.append((removed, added, swap.why, _format_summary(swap.result)))
    _print_titled_table(title, rows, "take off", "put on", "why", "then")


def show_advice(advice: "Advice") -> None:
    _print(_make_text(advice.result.answer), _make_text(advice.text, "bold"), "")
    if advice.additions:
        show_items("Additions", advice.additions)
    if advice.swaps:
        show_swaps("Both swaps" if advice.step == "swap-two" else "Any one swap", advice.swaps)
    show_looks(advice.looks)
    _print(*(_make_text(f"Note: {note.text}", "yellow") for note in advice.notes))


def show_matches(matches: Sequence["Match"]) -> None:
    _print(_make_table((f"{match.score:.2f}", *_format_item_cells(match)) for match in matches))


def show_counts(heading: str, counts: Mapping[str, Counter[str]]) -> None:
    labels = sorted({label for counter in counts.values() for label in counter})
    rows = [(label, *(counter[label] for counter in counts.values())) for label in labels]
    rows.append(("all", *(counter.total() for counter in counts.values())))
    _print(_make_table(rows, heading, *counts), "")


def show_metrics(title: str, metrics: Mapping[str, float]) -> None:
    rows = [(name.replace("_", " "), f"{value:.3f}") for name, value in metrics.items()]
    _print_titled_table(title, rows)


def show_timings(timings: Sequence["Timing"]) -> None:
    rows = []
    for t in timings:
        values = t.p50_ms, t.p95_ms, t.p99_ms, t.outfits_per_second, t.times_ours
        rows.append((t.name, *(f"{value:.1f}" for value in values)))
    title = f"One outfit of five JPEGs, from file to result, on {timings[0].machine}"
    _print_titled_table(title, rows, "", "p50 ms", "p95 ms", "p99 ms", "outfits/s", "x ours")
