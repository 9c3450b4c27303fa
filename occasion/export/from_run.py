"""From a training run to a model directory: trace, measure ranges, compare, calibrate."""

import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

import occasion
from occasion.augment.sketches import sketch_garments
from occasion.calibration.scores import fit_calibration
from occasion.calibration.thresholds import (
    INITIAL_THRESHOLDS,
    ValidPhotos,
    fit_garment_threshold,
    fit_thresholds,
)
from occasion.data.dataset import Dataset, collect_item_ids
from occasion.data.photo_sets import read_photo_set
from occasion.evaluation.evaluate import predict_tasks
from occasion.export.graph_export import add_graph, concatenate_batches
from occasion.export.writer import ModelWriter, create_model
from occasion.runtime.errors import OccasionError
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.directory import READOUTS, Model
from occasion.runtime.model.manifest import MAX_ITEMS, Calibration, Labels, Manifest, Precision
from occasion.runtime.model.thresholds import Thresholds
from occasion.runtime.outfit.encoding import prepare_photo
from occasion.runtime.scorer import Scorer, get_pipeline
from occasion.runtime.support.arrays import Arrays
from occasion.runtime.support.progress import print_message
from occasion.train.checkpoint import Plan, read_plan
from occasion.train.features.dataset import (
    compute_dataset_digest,
    label_items,
    load_training_dataset,
)
from occasion.train.hardware import get_device
from occasion.train.models.teacher import (
    TEACHER_PREPROCESSING,
    Readouts,
    Teacher,
    compute_tower_digest,
    load_tower,
)
from occasion.train.network import Network, load_run_network

_CALIBRATION_PHOTOS = 192
_EXTRA_PHOTOS = 24
_COMPARED_PHOTOS = 40
_VALID_PHOTOS, _TEACHER_VALID_PHOTOS = 3000, 400  # of each source, for the thresholds
_HEAD_SIZES = ((1, 1), (3, 2), (1, 5), (2, 9), (1, MAX_ITEMS))  # outfits, items


def export_run(directory: Path, output_directory: Path, precision: Precision) -> None:
    plan = read_plan(directory)
    settings = plan.settings
    network, metrics = load_run_network(directory)
    dataset = load_training_dataset(plan)
    if compute_dataset_digest(dataset, plan.format) != plan.data_digest:
        raise OccasionError(f"{plan.data} differs from the data of {directory}. Train again.")
    manifest = Manifest(
        **network.labels.to_dict(),
        preprocessing=settings.preprocessing,
        hint_width=network.head.hint_width,
        cpu_precision=precision,
        training=settings.model_dump(mode="json"),
        provenance=_describe_provenance(plan, dataset, metrics),
    )
    parent = Model(plan.start) if plan.start else None
    with create_model(output_directory, manifest) as writer:
        _add_graphs(writer, network, plan, dataset)
        if parent and settings.extends_parent:
            # A few new outfits are too few to refit the calibration of the parent's labels.
            calibration = _remap_occasions(parent.manifest.calibration, parent.manifest, manifest)
            writer.update(calibration=calibration, garment_from=parent.manifest.garment_from)
        else:
            _calibrate_model(writer, network, plan, dataset)
        if plan.readouts:
            _add_readouts(writer, plan.readouts, plan, dataset)
        elif parent and parent.has(READOUTS) and _keeps_encoder(parent, network):
            writer.add(READOUTS, parent.read(READOUTS))
        if parent:
            _copy_parser(writer, parent, settings.extends_parent)


def _keeps_encoder(parent: Model, network: Network) -> bool:
    """Whether the encoder still gives the values and the labels of the parent's teacher."""
    is_frozen = not network.settings.end_to_end
    return is_frozen and network.labels.categories == parent.manifest.categories


def _calibrate_model(writer: ModelWriter, network: Network, plan: Plan, dataset: Dataset) -> None:
    print_message("Calibrating the scores and thresholds on valid")
    photos = _list_valid_photos(plan, dataset, _VALID_PHOTOS)
    defaults = Model(plan.start).manifest.thresholds if plan.start else INITIAL_THRESHOLDS
    writer.update(calibration=Calibration(thresholds=defaults))
    if network.encoder.is_distilled:
        with Scorer(writer.model().directory, "cpu") as scorer:
            encoder = partial(get_pipeline(scorer).backend.run, "encoder")
            threshold = fit_garment_threshold(
                encoder, plan.settings.preprocessing, photos, defaults
            )
        writer.update(garment_from=threshold)
    with Scorer(writer.model().directory, "cpu") as scorer:
        evaluation = predict_tasks(scorer, dataset, "valid")
        changes = {
            "suits_its_occasion": plan.settings.head != "stylist",  # Others saw no bad outfits.
            "thresholds": fit_thresholds(get_pipeline(scorer), evaluation, photos),
        }
    writer.update(calibration=fit_calibration(evaluation.logits).replace(**changes))


def _add_readouts(writer: ModelWriter, path: Path, plan: Plan, dataset: Dataset) -> None:
    """Store what `occasion export large` needs: the read-outs, with their garment threshold."""
    readouts, tower = Readouts.load(path), load_tower(str(plan.settings.teacher))
    device = get_device()
    teacher = Teacher(tower, readouts, writer.manifest).to(device)

    def run_teacher(inputs: Arrays) -> Arrays:
        outputs = teacher(torch.from_numpy(inputs["pixels"]).to(device))
        return {"garment": outputs["garment"].cpu().numpy()}

    photos = _list_valid_photos(plan, dataset, _TEACHER_VALID_PHOTOS)
    metadata = readouts.metadata | {
        "tower_digest": compute_tower_digest(tower),
        "garment_from": fit_garment_threshold(
            run_teacher, TEACHER_PREPROCESSING, photos, Thresholds()
        ),
    }
    writer.add(READOUTS, Readouts(readouts.weights, metadata).serialize())


def _list_valid_photos(plan: Plan, dataset: Dataset, count: int) -> ValidPhotos:
    sources = [label_items(dataset, collect_item_ids(dataset.split("valid")))]
    sources += [read_photo_set(directory, "valid") for directory in plan.photos]
    rng = random.Random(0)
    photos = [p for source in sources for p in rng.sample(source, min(count, len(source)))]
    return ValidPhotos(
        garments=[photo for photo in photos if not photo.mask],
        people=[photo.path for photo in photos if photo.mask],
        others=[p.path for source in plan.not_clothes for p in read_photo_set(source, "valid")],
    )


def _add_graphs(writer: ModelWriter, network: Network, plan: Plan, dataset: Dataset) -> None:
    settings = plan.settings
    encoder, head = network.build_graphs().values()
    train = _load_pixels(_sample_calibration_photos(plan, dataset), settings.preprocessing)
    valid = _load_pixels(_sample_photos(dataset, "valid", _COMPARED_PHOTOS), settings.preprocessing)
    # The probes are synthetic, so that a model directory holds none of its training data.
    sketches = sketch_garments(settings.size, settings.size)
    train_batches = [{"pixels": chunk} for chunk in np.array_split(train, len(train) // 16 + 1)]
    add_graph(
        writer,
        "encoder",
        encoder,
        calibration=train_batches,
        real=[{"pixels": chunk} for chunk in (valid[:1], valid[:3], valid)],
        probes=[{"pixels": sketches[:1]}, {"pixels": sketches[1:]}],
    )
    encoded = concatenate_batches([encoder.run(batch) for batch in train_batches])
    add_graph(
        writer,
        "head",
        head,
        calibration=_sample_head_inputs(encoded, ((64, 1), (64, 2), (64, 2), (64, 4))),
        quantised=settings.head != "stylist",  # Its matrices are too small to gain from INT8.
        real=_sample_head_inputs(encoder.run({"pixels": valid}), ((7, 3), (33, 4), *_HEAD_SIZES)),
        probes=_sample_head_inputs(encoder.run({"pixels": sketches}), _HEAD_SIZES),
    )
    if network.labels.vocabulary:
        words = network.head.text_to_semantic.weight.detach().numpy().T
        writer.add_arrays("words.npz", {"vectors": words.astype(np.float16)})


def _remap_occasions(calibration: Calibration, old: Labels, new: Labels) -> Calibration:
    """Reorder the biases from the occasions of `old` to those of `new`. New ones get 0."""
    changes = {}
    for field in ("occasion_bias", "suitability_bias"):
        known = dict(zip(old.occasions, getattr(calibration, field), strict=False))
        changes[field] = tuple(known.get(name, 0.0) for name in new.occasions)
    return calibration.replace(**changes)


def _copy_parser(writer: ModelWriter, parent: Model, extends_parent: bool) -> None:
    """A fine-tuned model still finds worn garments, if it still has their categories."""
    worn = parent.manifest.worn
    new = writer.manifest
    if worn is None:
        return
    if not set(worn.categories) <= set(new.categories):
        print_message("The categories differ, so worn outfits need `occasion train-worn` again.")
        return
    # The parent's worn calibration holds only for a head that extends the parent's.
    changes: dict[str, object] = {"calibration": new.calibration, "has_verdict": False}
    if extends_parent:
        changes = {"calibration": _remap_occasions(worn.calibration, parent.manifest, new)}
    spreads = parent.manifest.spreads | new.spreads
    writer.update(graphs=parent.manifest.graphs, worn=worn.replace(**changes), spreads=spreads)
    # An adapter fits only the embeddings that it was made for.
    same_head = parent.manifest.training.get("head") == new.training["head"]
    writer.copy_graphs(parent, ["parser"], companions=same_head)


def _sample_head_inputs(encoded: Arrays, sizes: tuple[tuple[int, int], ...]) -> list[Arrays]:
    """Head inputs of the given sizes, drawn from the outputs of an encoder."""
    rng = np.random.default_rng(0)
    categories = encoded["category"].argmax(axis=1).astype(np.int32)
    draws = [rng.integers(len(categories), size=size) for size in sizes]
    return [
        {"embeddings": encoded["embedding"][rows], "categories": categories[rows]} for rows in draws
    ]


def _sample_photos(dataset: Dataset, split: str, count: int) -> list[Path]:
    items = collect_item_ids(dataset.split(split))
    sample = random.Random(0).sample(items, min(count, len(items)))
    return [dataset.get_photo_path(item) for item in sample]


def _sample_calibration_photos(plan: Plan, dataset: Dataset) -> list[Path]:
    rng = random.Random(0)
    photos = _sample_photos(dataset, "train", _CALIBRATION_PHOTOS)
    for directory in (*plan.photos, *plan.not_clothes):
        extra = [photo.path for photo in read_photo_set(directory, "train")]
        photos += rng.sample(extra, min(_EXTRA_PHOTOS, len(extra)))
    return rng.sample(photos, len(photos))


def _load_pixels(photos: Sequence[Path], settings: Preprocessing) -> np.typing.NDArray[np.uint8]:
    return np.stack([prepare_photo(photo, settings).pixels for photo in photos])


def _describe_provenance(
    plan: Plan, dataset: Dataset, metrics: dict[str, float]
) -> dict[str, object]:
    """Record only base names, so that a published model reveals no local paths."""
    return {
        "occasion": occasion.__version__,
        "outfits": ", ".join(directory.name for directory in (plan.data, *plan.more_data)),
        "encoder_weights": plan.weights and plan.weights.name,
        "training_outfits": len(dataset.split("train")),
        "other_photos": [directory.name for directory in (*plan.photos, *plan.not_clothes)],
        "fine_tuned_from": plan.start and plan.start.name,
        "valid": metrics,
        "terms": "These weights carry the terms of the data and models they were trained from.",
    }
