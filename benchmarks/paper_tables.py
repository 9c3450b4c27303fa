"""Tables 3 to 5 of the paper on the Mango outfits: `python benchmarks/paper_tables.py DATA`."""

import tempfile
from pathlib import Path

import click
import numpy as np
from common import data_argument, format_interval, print_table, split_option
from heads import HeadBenchmark

from occasion.train.checkpoint import Plan
from occasion.train.features.dataset import collect_labels, load_training_dataset
from occasion.train.settings import PRESETS

SUBSTITUTE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def write_substitute_vectors(words: tuple[str, ...], path: Path) -> Path:
    """A substitute for GloVe: a language model's input embeddings, in GloVe's format."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(SUBSTITUTE_MODEL)
    matrix = (
        AutoModel.from_pretrained(SUBSTITUTE_MODEL).get_input_embeddings().weight.detach().numpy()
    )
    vectors = (
        matrix[tokenizer.encode(word, add_special_tokens=False)].mean(axis=0) for word in words
    )
    path.write_text(
        "".join(f"{w} {' '.join(map(str, v))}\n" for w, v in zip(words, vectors, strict=True))
    )
    return path


@click.command()
@data_argument
@split_option
@click.option(
    "--word-vectors", type=click.Path(exists=True, path_type=Path), help="A GloVe text file."
)
def main(data: Path, split: str, word_vectors: Path | None) -> None:
    dataset = load_training_dataset(Plan(settings=PRESETS["paper"], data=data / "mango"))
    order = [name for name in PRESETS if name not in ("paper", "default")] + ["paper"]
    benchmarks, results = {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        print(f"Frozen features. Word vectors: {word_vectors or f'{SUBSTITUTE_MODEL}, not GloVe'}.")
        word_vectors = word_vectors or write_substitute_vectors(
            collect_labels(dataset, "bilstm").vocabulary, Path(temporary) / "v.txt"
        )
        for name in order:
            settings = PRESETS[name]
            if (key := settings.backbone) not in benchmarks:
                benchmarks[key] = HeadBenchmark(dataset, settings, split)
            for branch in (False, True):
                variant = settings.apply_changes({"occasion_branch": branch})
                results[name, "yes" if branch else "no"] = benchmarks[key].run_seeds(
                    variant, word_vectors=word_vectors
                )

    def format_pair(name: str, metric: str) -> str:
        return " / ".join(
            f"{np.mean(results[name, branch][metric]):.3f}" for branch in ("no", "yes")
        )

    metrics = "compatibility_auc", "fill_in_the_blank", "occasion_auc", "by_occasion"
    times = "train_seconds", "test_seconds"
    rows = [
        (
            name,
            *(format_pair(name, metric) for metric in metrics),
            *(f"{np.median(results[name, 'yes'][each]):.1f}" for each in times),
        )
        for name in order
    ]
    print_table(f"Without / with the branch, {split}", ["preset", *metrics, *times], rows)
    rows = [
        (*key, *(format_interval(values[f]) for f in metrics)) for key, values in results.items()
    ]
    print_table("With 95% intervals", ["preset", "branch", *metrics], rows)


if __name__ == "__main__":
    main()
