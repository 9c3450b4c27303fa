"""One head is trained on both encoders, and search takes its words from the teacher."""

import json

import numpy as np
import pytest
import torch
from conftest import run_cli
from tiny_teacher import WIDTH, create_readouts, save_tiny_tower
from torch.nn import functional

from occasion.runtime.model.directory import READOUTS, Model
from occasion.train import recipes
from occasion.train.checkpoint import save_tensors
from occasion.train.features.dataset import ItemPhotos
from occasion.train.features.items import CachedFeatures, ItemFeatures
from occasion.train.head.search_words import SEARCH_TEXTS
from occasion.train.head.semantic import fit_semantic_space
from occasion.train.models.encoder import Encoder
from occasion.train.models.head import HeadShape
from occasion.train.models.stylist import PairContext, StylistHead
from occasion.train.models.teacher import Readouts
from occasion.train.settings import get_preset

SETTINGS = get_preset("default")


def test_batches_hold_outfits_of_each_encoder_and_of_both():
    student, categories = torch.zeros(1, 4, 165), np.zeros(4, int)
    items = ItemFeatures(ItemPhotos([], [], []), student, categories, categories, [], student + 1)
    outfits = np.tile(np.arange(4), (500, 1))
    features = CachedFeatures(items, SETTINGS)
    teacher_counts = features(outfits, np.random.default_rng(0))[..., 0].sum(dim=1)
    assert set(teacher_counts.tolist()) == {0, 1, 2, 3, 4}
    assert 0.3 < teacher_counts.mean() / 4 < 0.5
    assert not features(outfits).any()  # Validation uses the student's.


def test_an_items_pair_context_depends_on_its_partners_and_not_on_its_pairing_with_itself():
    torch.manual_seed(0)
    context, items, similarities = PairContext(8), torch.randn(1, 3, 8), torch.randn(1, 3, 3, 9)
    expected = context(items, similarities)
    similarities[0, 0, 0] += 5
    similarities[0, 1, 2] += 5
    is_changed = (context(items, similarities) != expected).any(dim=-1)
    assert is_changed.tolist() == [[False, True, False]]
    assert context(items[:, :1], similarities[:, :1, :1]).isfinite().all()


def test_word_vectors_rank_unseen_photos_as_the_teacher_does():
    torch.manual_seed(0)
    features = torch.randn(900, 165)
    images = functional.normalize(features[:, :20] @ torch.randn(20, 48) + 1)
    words = functional.normalize(torch.randn(100, 48))
    head = StylistHead(SETTINGS, HeadShape(165, 8, 9, len(words)))
    fit_semantic_space(head, features[None, :800], images[:800], words)
    estimated = head.embed_semantic(features[800:]) @ head.text_to_semantic.weight
    expected = images[800:] @ (words - words.mean(dim=0)).T
    correlations = functional.cosine_similarity(estimated, expected - expected.mean(dim=0), dim=0)
    assert correlations.min() > 0.85


@pytest.mark.parametrize("teacher_photos", [None, 5])
def test_a_run_with_readouts_exports_them_and_the_teachers_words(
    teacher_photos, shop, tmp_path, monkeypatch
):
    labels = Model().manifest
    tower = save_tiny_tower(tmp_path / "tower")
    (tmp_path / "readouts").write_bytes(create_readouts(labels, tower).serialize())
    changes = {"blocks": (1, 1, 1, 1), "size": 32, "steps": 4, "taste_steps": 2, "batch": 4}
    changes |= {"moved_views": 1, "teacher": str(tower), "teacher_photos": teacher_photos}
    changes |= {"teacher_words": True}
    weights = Encoder(SETTINGS.apply_changes(changes), labels).state_dict()
    header = labels.traits | {
        "category": labels.categories,
        "kind_categories": labels.kind_categories,
    }
    save_tensors(tmp_path / "encoder", weights, {}, **header)
    monkeypatch.setattr(recipes, "encode_texts", lambda _, texts: torch.randn(len(texts), WIDTH))
    options = [f"--set={name}={json.dumps(value)}" for name, value in changes.items()]
    options += ["--encoder", tmp_path / "encoder", "--readouts", tmp_path / "readouts"]
    run_cli("train", shop, "--out", tmp_path / "run", *options)
    trained = recipes.read_safetensors(tmp_path / "run" / "weights.safetensors")[0]
    assert all(torch.equal(trained[f"encoder.{name}"], value) for name, value in weights.items())
    if teacher_photos:
        run_cli("export", tmp_path / "run", "--precision", "fp32")
        model = Model(tmp_path / "run" / "model")
        assert list(model.word_vectors) == list(SEARCH_TEXTS)
        assert "garment_from" in Readouts.load(model.directory / READOUTS).metadata
