"""Computes and validates a catalogue's arrays, given the photos and what is stated of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from occasion.runtime.backends.interface import load_probes
from occasion.runtime.catalog.store import CATALOG_FORMAT, Contents, DamagedCatalogError
from occasion.runtime.errors import PhotoError
from occasion.runtime.images.opencv import has_opencv
from occasion.runtime.images.photos import Item, Photo
from occasion.runtime.images.resampling import Pixels
from occasion.runtime.model.directory import Model, compute_digest
from occasion.runtime.model.statements import Statement
from occasion.runtime.outfit.encoded import NO_GARMENT, Encoded
from occasion.runtime.outfit.head import calibrate_scores
from occasion.runtime.outfit.scoring import OutfitScorer
from occasion.runtime.pipeline import Pipeline
from occasion.runtime.support.arrays import Arrays, Floats


def encode_photos(
    pipeline: Pipeline,
    photos: Sequence[Photo],
    statements: Sequence[Statement],
    on_bad_photo: Callable[[int, PhotoError], None],
    on_photo: Callable[[int, Pixels], None],
) -> tuple[Arrays, Floats]:
    """Return a catalogue's arrays, and each category's probability of being in each photo."""
    images: dict[int, Pixels] = {}

    def record_image(row: int, image: Pixels) -> None:
        images[row] = image
        on_photo(row, image)

    encoded = pipeline.photos.encode([Item(photo) for photo in photos], on_bad_photo, record_image)
    outfit_scorer = pipeline.outfit_scorer
    decoder = outfit_scorer.decoder
    probabilities = decoder.get_trait(encoded.traits, "category")
    shows_person = outfit_scorer.shows_person(encoded)
    # A photo of a person supports any category.
    statements = [
        each._replace(categories=each.categories or each.suggested) if is_person else each
        for each, is_person in zip(statements, shows_person, strict=True)
    ]
    traits, categories = decoder.apply_statements(encoded.traits, statements)
    names = [pipeline.manifest.categories[index] for index in categories]
    is_stated = np.array(
        [n in s.categories + s.suggested for n, s in zip(names, statements, strict=True)]
    )
    # A column alone makes any photo a garment's; a title needs the same category in the photo.
    is_titled = np.array([bool(each.suggested) for each in statements])
    is_vouched = is_stated & (~is_titled | (categories == encoded.likeliest))
    is_garment = (encoded.categories != NO_GARMENT) | (
        is_vouched & (encoded.likeliest != NO_GARMENT)
    )
    is_confident = probabilities.max(axis=1) >= pipeline.manifest.thresholds.category_mismatch_from
    arrays = {
        "embeddings": encoded.embeddings,
        "semantic": encoded.semantic,
        "photo_traits": encoded.traits.copy(),
        "traits": traits,
        "fingerprints": encoded.fingerprints,
        "categories": np.where(is_garment, categories, NO_GARMENT).astype(np.int32),
        "seen_as": np.where(is_confident, encoded.likeliest, categories),
    }
    needs_cutout = is_garment & is_stated & (shows_person | (categories != encoded.likeliest))
    for row in np.flatnonzero(needs_cutout).tolist():
        if garment := _encode_worn_garment(pipeline, images[row], names[row]):
            for name in ("embeddings", "semantic", "traits"):
                arrays[name][row] = getattr(garment, name)[0]
            arrays["photo_traits"][row] = garment.traits[0]
            if shows_person[row]:  # Otherwise the cut-out may be the edge of another garment.
                arrays["seen_as"][row] = categories[row]
    presence = np.maximum(probabilities, shows_person[:, None])
    presence[encoded.categories == NO_GARMENT] = 0
    return arrays | score_items_alone(outfit_scorer, arrays), presence


def resolve_rows(
    outfit_scorer: OutfitScorer, arrays: Arrays, statements: Mapping[int, Statement]
) -> None:
    """Apply `statements`, by row, to the photos' traits. This changes `arrays` in place."""
    if not (rows := np.array(list(statements), int)).size:
        return
    arrays["traits"][rows], categories = outfit_scorer.decoder.apply_statements(
        arrays["photo_traits"][rows], list(statements.values())
    )
    moved = rows[arrays["categories"][rows] != categories]
    arrays["categories"][rows] = categories
    if moved.size:
        moved_arrays = {name: array[moved] for name, array in arrays.items()}
        for name, values in score_items_alone(outfit_scorer, moved_arrays).items():
            arrays[name][moved] = values


def _encode_worn_garment(pipeline: Pipeline, image: Pixels, category: str) -> Encoded | None:
    """In a photo of a person, encode only the garment of `category`."""
    if pipeline.manifest.worn is None or not has_opencv():
        return None
    person = pipeline.worn.detector.detect(image)
    if person is None or category not in person.masks:
        return None
    return pipeline.worn.encode_person(person._replace(masks={category: person.masks[category]}))


def score_items_alone(outfit_scorer: OutfitScorer, arrays: Arrays) -> Arrays:
    """Return each item's probabilities for occasions and weather, as a one-item outfit."""
    outfits = np.arange(len(arrays["categories"]))[:, None]
    logits = outfit_scorer.run_head(arrays["embeddings"], arrays["categories"].clip(min=0), outfits)
    probabilities = calibrate_scores(logits, outfit_scorer.get_calibration())
    return {
        "suits": probabilities.suitability.astype(np.float32),
        "weather": probabilities.weather.astype(np.float32),
    }


def validate_arrays(pipeline: Pipeline, contents: Contents, path: Path) -> Contents:
    """Reject arrays that this model cannot have written, and compute those that it lacks."""
    manifest = pipeline.manifest
    outputs = load_probes(pipeline.model, "encoder")[0][1]
    layouts = {  # NumPy's kind, and the shape of one row
        "embeddings": ("f", outputs["embedding"].shape[1:]),
        "semantic": ("f", outputs["semantic"].shape[1:]),
        **dict.fromkeys(("categories", "seen_as", "fingerprints"), ("i", ())),
    }
    if contents.listing.format > 1:
        layouts["traits"] = "f", (pipeline.outfit_scorer.decoder.width,)
        layouts["suits"] = "f", (max(1, len(manifest.occasions)),)
        layouts["weather"] = "f", contents.arrays.get("weather", np.zeros(0)).shape[1:]
        layouts["photo_traits"] = layouts["traits"]
    arrays = contents.arrays
    if "traits" in arrays:  # Format 2 did not keep the photo's traits apart.
        arrays = {"photo_traits": arrays["traits"]} | arrays
    if (
        layouts != {name: (array.dtype.kind, array.shape[1:]) for name, array in arrays.items()}
        or not np.isin(
            [arrays["categories"], arrays["seen_as"]], range(len(manifest.categories))
        ).all()
    ):
        raise DamagedCatalogError(path)
    if contents.listing.format > 1:
        return replace(contents, arrays=arrays)
    traits = np.eye(pipeline.outfit_scorer.decoder.width, dtype=np.float32)[arrays["categories"]]
    arrays = arrays | {"traits": traits, "photo_traits": traits}
    arrays |= score_items_alone(pipeline.outfit_scorer, arrays)
    return replace(contents, arrays=arrays).replace_listing(
        model=compute_model_identity(pipeline.model), format=CATALOG_FORMAT
    )


def compute_model_identity(model: Model, catalog_format: int = CATALOG_FORMAT) -> str:
    """Hash everything that a catalogue's arrays depend on. `large` shares its base's identity."""
    model = model.base
    if catalog_format == 1:
        return model.compute_identity("encoder")
    calibration = model.manifest.calibration.to_dict()
    fields = [f"{name}={value!r}" for name, value in calibration.items() if name != "thresholds"]
    text = " ".join([model.compute_identity("encoder", "head"), *fields])
    return compute_digest(text.encode())[:24]
