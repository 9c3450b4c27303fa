"""Imports Maryland Polyvore (Han et al. 2017) and Polyvore Outfits (Vasileva et al. 2018)."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from occasion.data.dataset import SPLITS, Dataset, Outfit, write_dataset
from occasion.data.products import Product
from occasion.data.tasks import BlankQuestion, Tasks, write_tasks
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.garment_words import infer_category
from occasion.runtime.support.files import replace_directory_atomically

_SEMANTIC_CATEGORIES = {
    "tops": "top",
    "bottoms": "bottom",
    "bags": "bag",
    **{name: name for name in ("all-body", "outerwear", "shoes", "jewellery")},
    **dict.fromkeys(("accessories", "hats", "scarves", "sunglasses"), "accessory"),
}
# Maryland's category names that are not garment nouns, and nouns that are not garments there.
_MARYLAND_CATEGORIES: dict[str, str | None] = {
    **dict.fromkeys(("watches", "men's watches"), "jewellery"),
    **dict.fromkeys(("accessories", "hair accessories", "men's accessories"), "accessory"),
    "eyeglasses": "accessory",
    **dict.fromkeys(("napkin rings", "bags & cases", "men's grooming bags")),
}


@dataclass
class Imported:
    dataset: Dataset
    references: dict[str, str] = field(default_factory=dict)  # "<set_id>_<index>": item id
    tasks: dict[str, Tasks] = field(default_factory=dict)


def import_polyvore(source: Path, output_directory: Path, variant: str = "disjoint") -> Imported:
    """Convert `source` to this package's format, with its official splits and tasks."""
    imported = Imported(Dataset(output_directory, {}, []))
    try:
        if any((source / "label").glob("*_no_dup.json")):
            _import_maryland(source, imported)
        elif (source / "polyvore_item_metadata.json").exists():
            _import_polyvore_outfits(source, source / variant, imported)
        if not imported.dataset.outfits:
            raise OccasionError(
                f"{source} has neither label/train_no_dup.json (Maryland Polyvore) nor "
                f"polyvore_item_metadata.json with {variant}/train.json (Polyvore Outfits)."
            )
    except (KeyError, TypeError, IndexError, AttributeError, ValueError, OSError) as error:
        raise OccasionError(f"{source} is not laid out like Polyvore: {error!r}.") from error
    with replace_directory_atomically(output_directory) as temporary_directory:
        write_dataset(imported.dataset, temporary_directory)
        write_tasks(imported.tasks, temporary_directory)
    return imported


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.exists() else []
    except ValueError as error:
        raise OccasionError(f"{path} is not valid JSON: {error}.") from error


def _read_fields(path: Path) -> Iterator[list[str]]:
    text = path.read_text("utf-8-sig") if path.exists() else ""
    return filter(None, map(str.split, text.splitlines()))


def _add_outfit(imported: Imported, split: str, set_id: str, products: dict[Any, Product]) -> None:
    imported.dataset.products |= {product.id: product for product in products.values()}
    imported.references |= {f"{set_id}_{index}": product.id for index, product in products.items()}
    imported.dataset.outfits.append(
        Outfit(str(set_id), tuple(p.id for p in products.values()), split)
    )


def _import_maryland(source: Path, imported: Imported) -> None:
    def find_file(name: str) -> Path:
        return source / name if (source / name).exists() else source / "label" / name

    kinds = {words[0]: " ".join(words[1:]) for words in _read_fields(find_file("category_id.txt"))}
    for split in SPLITS:
        for outfit in _read_json(source / "label" / f"{split}_no_dup.json"):
            products = {}
            set_id = outfit["set_id"]
            for item in outfit["items"]:
                kind = kinds.get(str(item["categoryid"]), "").casefold()
                category = _MARYLAND_CATEGORIES.get(kind, infer_category(kind))
                image = source.resolve() / "images" / str(set_id) / f"{item['index']}.jpg"
                products[item["index"]] = Product(
                    f"{set_id}_{item['index']}", image, category, item["name"], {"type": kind}
                )
            products.pop(0, None)  # the collage of the whole outfit
            _add_outfit(imported, split, set_id, products)
    compatibility = find_file("fashion_compatibility_prediction.txt")
    blanks = find_file("fill_in_blank_test.json")
    _add_tasks(imported, "test", compatibility, blanks, first_is_correct=True)


def _import_polyvore_outfits(source: Path, directory: Path, imported: Imported) -> None:
    metadata = _read_json(source / "polyvore_item_metadata.json")
    images = source.resolve() / "images"
    for split in SPLITS:
        for outfit in _read_json(directory / f"{split}.json"):
            products = {}
            for entry in outfit["items"]:
                item = metadata[item_id := str(entry["item_id"])]
                title = item.get("title") or item.get("url_name") or item.get("description") or ""
                category = _SEMANTIC_CATEGORIES.get(item.get("semantic_category"))
                image = images / f"{item_id}.jpg"
                products[entry["index"]] = Product(item_id, image, category, title)
            _add_outfit(imported, split, outfit["set_id"], products)
    for split in ("valid", "test"):
        compatibility = directory / f"compatibility_{split}.txt"
        blanks = directory / f"fill_in_blank_{split}.json"
        _add_tasks(imported, split, compatibility, blanks, first_is_correct=False)


def _add_tasks(
    imported: Imported, split: str, compatibility: Path, blanks: Path, first_is_correct: bool
) -> None:
    def resolve_references(references: list[str], path: Path) -> tuple[str, ...]:
        if unknown := [name for name in references if name not in imported.references]:
            raise OccasionError(f"{path} refers to {unknown[0]}, which is in no outfit.")
        return tuple(imported.references[name] for name in references)

    tasks = imported.tasks[split] = Tasks()
    for label, *references in _read_fields(compatibility):
        tasks.compatibility.append((resolve_references(references, compatibility), label == "1"))
    for blank in _read_json(blanks):
        set_prefix = blank["question"][0].rsplit("_", 1)[0] + "_"
        items, choices = (resolve_references(blank[k], blanks) for k in ("question", "answers"))
        is_correct = [first_is_correct or name.startswith(set_prefix) for name in blank["answers"]]
        tasks.blanks.append(BlankQuestion(items, choices, choices[is_correct.index(True)]))
