"""`occasion evaluate --report`: one self-contained page."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import ImageOps
from sklearn.metrics import ConfusionMatrixDisplay, roc_curve

from occasion.evaluation import metrics
from occasion.evaluation.evaluate import Evaluation, Metrics
from occasion.evaluation.intervals import RESAMPLES, compute_intervals
from occasion.evaluation.metrics import Predictions
from occasion.runtime.images.photos import load_photo
from occasion.runtime.scorer import Scorer
from occasion.runtime.support.files import require_replaceable, write_atomically

_CASE_COUNT = 4
_SIGNATURE = b'<meta name="generator" content="occasion evaluate">'


def _make_data_url(save: Callable[[io.BytesIO], object], kind: str) -> str:
    save(buffer := io.BytesIO())
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _draw_charts(answers: Predictions, occasions: Sequence[str]) -> dict[str, str]:
    names = [name.replace("$", r"\$") for name in occasions]  # Matplotlib parses $...$ as TeX.
    figures = {
        title: Figure((5.2, 4.6), layout="constrained")
        for title in ("ROC", "Reliability", "Confusion")
    }
    roc, reliability, confusion = (figure.subplots() for figure in figures.values())
    probabilities = answers.outfits.occasions
    curves = {name: (answers.occasion == i, probabilities[:, i]) for i, name in enumerate(names)}
    curves["real or made up"] = answers.real, answers.tasks.taste
    for name, (labels, scores) in curves.items():
        if np.isfinite(area := metrics.compute_auc(labels, scores)):
            roc.plot(*roc_curve(labels, scores)[:2], label=f"{name}: {area:.2f} (n={labels.sum()})")
    roc.set(xlabel="false positive rate", ylabel="true positive rate")
    rated, good, _ = metrics.get_rating_masks(answers.judgements)
    if rated.any():
        curve = metrics.compute_reliability(good[rated], answers.judged.compatibility[rated])
        reliability.plot(*curve[:2], "o-", label="compatibility, against the ratings")
    reliability.set(xlabel="probability given", ylabel="share that was true")
    if len(answers.occasion):
        predicted = probabilities.argmax(axis=1)
        curve = metrics.compute_reliability(
            predicted == answers.occasion, probabilities.max(axis=1)
        )
        reliability.plot(*curve[:2], "o-", label="likeliest occasion")
        ConfusionMatrixDisplay.from_predictions(
            answers.occasion,
            predicted,
            labels=range(len(names)),
            display_labels=names,
            ax=confusion,
            cmap="Blues",
            colorbar=False,
            xticks_rotation="vertical",
        )
    else:
        del figures["Confusion"]
    for axes in (roc, reliability):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.legend(fontsize=8)
    return {
        title: _make_data_url(partial(figure.savefig, format="png", dpi=110), "png")
        for title, figure in figures.items()
    }


def _select_cases(
    evaluation: Evaluation, occasions: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    answers = evaluation.answers
    tasks = evaluation.tasks

    cases: dict[str, list[dict[str, Any]]] = {}

    def add_case(title: str, caption: str, items: Sequence[str], **marks: str) -> None:
        photos = []
        for item in items:
            image = load_photo(evaluation.dataset.get_photo_path(item))
            save = partial(ImageOps.contain(image, (110, 140)).save, format="JPEG")
            mark = " ".join(name for name in marks if marks[name] == item)
            photos.append({"id": item, "src": _make_data_url(save, "jpeg"), "mark": mark})
        cases.setdefault(title, []).append({"caption": caption, "photos": photos})

    order = answers.tasks.taste.argsort()
    for title, rows in {
        "Real outfits, rightly scored high": order[answers.real[order]][::-1],
        "Real outfits, wrongly scored low": order[answers.real[order]],
        "Made-up outfits, rightly scored low": order[~answers.real[order]],
        "Made-up outfits, wrongly scored high": order[~answers.real[order]][::-1],
    }.items():
        for row in rows[:_CASE_COUNT]:
            add_case(title, f"{answers.tasks.taste[row]:.0%}", tasks.compatibility[row][0])

    labelled = answers.labelled
    probabilities = answers.outfits.occasions
    order = probabilities[np.arange(len(labelled)), answers.occasion].argsort()
    for title, rows in (("Occasions: best cases", order[::-1]), ("Occasions: worst cases", order)):
        for row in rows[:_CASE_COUNT]:
            predicted = f"{occasions[probabilities[row].argmax()]} ({probabilities[row].max():.0%})"
            caption = f"labelled {labelled[row].occasion}; said {predicted}"
            add_case(title, caption, labelled[row].items)

    is_correct = metrics.check_blanks(answers, answers.choices.taste)
    for title, kind in {
        "Blanks filled rightly": is_correct,
        "Blanks filled wrongly": ~is_correct,
    }.items():
        for row in np.random.default_rng(0).permutation(np.flatnonzero(kind))[:_CASE_COUNT]:
            blank = tasks.blanks[row]
            first = answers.first_choice[row]
            choices = sorted(blank.choices, key=blank.answer.__ne__)
            chosen = choices[answers.choices.taste[first : first + len(choices)].argmax()]
            caption = "the stylist's piece is framed green, and a wrong choice red"
            items = (*blank.items, *dict.fromkeys([blank.answer, chosen]))
            add_case(title, caption, items, chosen=chosen, answer=blank.answer)
    return cases


def get_report_path(directory: Path) -> Path:
    """Return the report's path. Raise if a file that is not a report exists there."""
    page = directory / "index.html"
    require_replaceable(page, lambda path: _SIGNATURE in path.read_bytes()[:512], "report")
    return page


def write_report(scorer: Scorer, evaluation: Evaluation, results: Metrics, directory: Path) -> Path:
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        title=f"{evaluation.dataset.directory.resolve().name}, {evaluation.split} split",
        backend=scorer.backend,
        figures=results,
        intervals=compute_intervals(evaluation, results),
        resamples=RESAMPLES,
        charts=_draw_charts(evaluation.answers, scorer.occasions),
        cases=_select_cases(evaluation, scorer.occasions),
    )
    write_atomically(path := get_report_path(directory), page)
    return path
