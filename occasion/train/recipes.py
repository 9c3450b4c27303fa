"""One function for each training recipe. Each trains into a run directory, or resumes there."""

from dataclasses import replace
from pathlib import Path

import torch

from occasion.data.people import read_people
from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import Model
from occasion.train import checkpoint
from occasion.train.checkpoint import WEIGHTS_FILE, Plan, open_run, read_safetensors, save_tensors
from occasion.train.encoder.distillation import distil_encoder
from occasion.train.encoder.readouts import fit_categories, train_orientation, train_traits
from occasion.train.encoder.targets import add_teacher_labels
from occasion.train.features import dataset as data
from occasion.train.features.extraction import AugmentedFeatureExtractor, TeacherFeatureExtractor
from occasion.train.features.items import add_teacher_features, build_item_features
from occasion.train.hardware import get_device, is_first_process
from occasion.train.head.judgement import train_stylist_head
from occasion.train.head.ranking import RankingObjective
from occasion.train.head.search_words import SEARCH_TEXTS
from occasion.train.head.semantic import encode_texts, fit_semantic_space
from occasion.train.head.transfer import copy_head_weights, prepare_extension
from occasion.train.loop import Metrics, Schedule, fit_objective
from occasion.train.models.encoder import Encoder
from occasion.train.models.teacher import load_teacher
from occasion.train.network import Network, load_model_network
from occasion.train.parser import training as parsing


def train_default(plan: Plan, directory: Path) -> Metrics:
    """Distil an encoder, train its read-outs, and train the head `stylist` on its features."""
    settings = plan.settings
    if not settings.teacher:
        raise OccasionError("The head stylist needs a distilled encoder. Set a teacher.")
    if settings.teacher_words and not plan.readouts:
        raise OccasionError("The setting teacher_words needs --readouts FILE.")
    dataset = data.load_training_dataset(plan)
    with open_run(directory, plan, data.compute_dataset_digest(dataset, plan.format)):
        labels = data.collect_labels(dataset, settings.head)
        stored_labels = read_safetensors(plan.weights)[1] if plan.weights else None
        if stored_labels and "category" in stored_labels:
            labels = labels.replace(categories=tuple(stored_labels["category"]))
        extra = data.read_extra_photos(plan.photos, labels.categories)
        labels = add_teacher_labels(data.add_traits(labels, dataset, extra, stored_labels), plan)
        if settings.teacher_words:
            labels = labels.replace(vocabulary=tuple(SEARCH_TEXTS))
            words = encode_texts(settings.teacher, list(SEARCH_TEXTS.values()))

        torch.manual_seed(settings.seed)
        encoder = Encoder(settings, labels, settings.pretrained and not plan.weights)
        distil_encoder(encoder, dataset, labels, plan, directory)

        photos = data.list_item_photos(dataset, annotated=extra.garments)
        extractor = AugmentedFeatureExtractor(encoder, labels.categories, settings, extra)
        # Before format 3, distillation did not train `colour`, `framing` and `turn`.
        has_readouts = plan.format >= 3 if stored_labels is None else "framing" in stored_labels
        if not has_readouts:
            train_orientation(extractor, photos)
        pooled = extractor.encode_items(photos)
        people = extractor.encode_people()
        if not has_readouts:
            train_traits(extractor, labels, photos, pooled, people)
        items = build_item_features(extractor, photos, pooled, people)
        if plan.readouts:
            teacher = load_teacher(plan.readouts, labels, settings.teacher)
            items, sample = add_teacher_features(TeacherFeatureExtractor(teacher, extractor), items)

        ranking = RankingObjective(encoder, items, dataset, labels, settings, plan.word_vectors)
        metrics = train_stylist_head(ranking, directory)
        if settings.teacher_words:
            fit_semantic_space(ranking.head, sample.features, sample.pooled, words)
        return _finish_run(directory, extractor, ranking, metrics)


def fine_tune(plan: Plan, directory: Path) -> Metrics:
    """Keep the encoder of the model `plan.start`, and continue to train its head."""
    settings = plan.settings
    dataset = data.load_training_dataset(plan)
    with open_run(directory, plan, data.compute_dataset_digest(dataset, plan.format)):
        parent = load_model_network(Model(plan.start))
        if parent.settings.head != settings.head:
            raise OccasionError(f"{plan.start} has changed since {directory} began. Train again.")
        labels = data.collect_labels(dataset, settings.head, parent.labels, settings.extends_parent)

        photos = data.list_item_photos(dataset)
        extractor = AugmentedFeatureExtractor(parent.encoder, labels.categories, settings)
        pooled = extractor.encode_items(photos)
        if labels.categories != parent.labels.categories:
            fit_categories(extractor, photos, pooled)
        items = build_item_features(extractor, photos, pooled)

        ranking = RankingObjective(
            parent.encoder, items, dataset, labels, settings, plan.word_vectors
        )
        copy_head_weights(parent, ranking.head, labels)
        if settings.extends_parent:
            metrics = train_stylist_head(ranking, directory, prepare_extension(ranking, parent))
        elif settings.head == "stylist":
            metrics = train_stylist_head(ranking, directory)
        else:
            metrics = _train_single_stage(ranking, directory)
        return _finish_run(directory, extractor, ranking, metrics)


def train_baseline(plan: Plan, directory: Path) -> Metrics:
    """Train the paper's head, or one of its baselines, in one stage on a backbone's features."""
    settings = plan.settings
    dataset = data.load_training_dataset(plan)
    with open_run(directory, plan, data.compute_dataset_digest(dataset, plan.format)):
        labels = data.collect_labels(dataset, settings.head)

        torch.manual_seed(settings.seed)
        encoder = Encoder(settings, labels, settings.pretrained and not plan.weights)
        if settings.teacher:  # No baseline's preset has one, but runs of format 1 do.
            distil_encoder(encoder, dataset, labels, plan, directory)

        photos = data.list_item_photos(dataset)
        extractor = AugmentedFeatureExtractor(encoder, labels.categories, settings)
        if settings.pretrained and not settings.teacher and not settings.moved_views:
            pooled = extractor.encode_with_shared_cache(photos)
        else:
            pooled = extractor.encode_items(photos)
        if not settings.teacher:
            fit_categories(extractor, photos, pooled)
        items = build_item_features(extractor, photos, pooled)

        ranking = RankingObjective(encoder, items, dataset, labels, settings, plan.word_vectors)
        metrics = _train_single_stage(ranking, directory)
        return _finish_run(directory, extractor, ranking, metrics)


def train_parser(plan: Plan, directory: Path) -> Metrics:
    """Train a parser for the model `plan.start`, or evaluate the one in `plan.weights`."""
    model = Model(plan.start)
    weights, stored_labels = read_safetensors(plan.weights) if plan.weights else ({}, {})
    categories = parsing.select_categories(plan, model, stored_labels.get("worn"))
    train, valid = (read_people(plan.data, split, categories) for split in ("train", "valid"))
    if not (train and valid):
        raise OccasionError(f"{plan.data} needs at least 12 photos, or a train and a valid split.")
    labelled = sorted({p.photo.outfit.occasion for p in train if p.photo.outfit.occasion})
    worn = parsing.describe_parser(plan, categories, stored_labels.get("occasions", labelled))
    records = [(person.photo.path.name, person.regions.histogram()) for person in train + valid]
    with open_run(directory, plan, checkpoint.compute_data_digest(records)):
        torch.manual_seed(plan.settings.seed)
        objective = parsing.ParserObjective(plan, model, worn, train, valid)
        if plan.weights:
            checkpoint.assign_weights(objective.parser, weights, plan.weights, ("early.0.bias",))
            metrics = objective.to(get_device()).eval().compute_metrics()
        else:
            schedule = replace(Schedule.from_settings(plan.settings), checks=10, keep_best=False)
            metrics = fit_objective(objective, schedule, directory / "parser.safetensors", "Parser")
        metadata = {"categories": categories, "occasions": worn.shape.occasions, "figures": metrics}
        if is_first_process():
            save_tensors(directory / WEIGHTS_FILE, objective.parser.state_dict(), metadata)
        return metrics


def _train_single_stage(ranking: RankingObjective, directory: Path) -> Metrics:
    schedule = Schedule.from_settings(ranking.settings)
    return fit_objective(ranking, schedule, directory / "head.safetensors", "Training")


def _finish_run(
    directory: Path,
    extractor: AugmentedFeatureExtractor,
    ranking: RankingObjective,
    metrics: Metrics,
) -> Metrics:
    if ranking.settings.end_to_end:  # The backbone has changed, so refit the category read-out.
        photos = ranking.items.photos
        fit_categories(extractor, photos, extractor.encode_photos(photos.training, 0))
    network = Network(ranking.settings, ranking.labels, extractor.encoder, ranking.head)
    metadata = {"labels": ranking.labels.to_dict(), "figures": metrics}
    if is_first_process():
        save_tensors(directory / WEIGHTS_FILE, network.state_dict(), metadata)
    return metrics
