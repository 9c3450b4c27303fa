import json
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from conftest import COLOURS, DRAWING, ROOT, TINY, get_probabilities, run_cli, run_python

from occasion import Item, OccasionError, Scorer
from occasion.augment import views
from occasion.augment.backdrops import draw_backdrop
from occasion.runtime.images.photos import load_photo
from occasion.runtime.images.pixels import Preprocessing
from occasion.runtime.model.directory import Model
from occasion.runtime.scorer import create_scorer
from occasion.train import loop, recipes
from occasion.train.baselines.heads import BiLstmHead
from occasion.train.baselines.word_vectors import compute_hglmm_gradients
from occasion.train.checkpoint import Plan, load_tensors
from occasion.train.head.transfer import copy_head_weights
from occasion.train.models.head import HeadShape, RankingBatch
from occasion.train.models.stylist import StylistHead
from occasion.train.network import create_head, load_model_network
from occasion.train.settings import get_preset
from occasion.train.torch_backend import create_torch_backend

SMALL = TINY | {"backbone": "resnet18", "embedding_width": 16, "lstm_width": 8}


def format_options(changes):
    return [f"--set={name}={json.dumps(value)}" for name, value in changes.items()]


def read_weights(directory):
    return load_tensors(directory / "weights.safetensors")[0]


def are_equal(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    directory = tmp_path_factory.mktemp("teacher")
    config = Dinov2Config(hidden_size=24, num_hidden_layers=1, num_attention_heads=2, image_size=28)
    Dinov2Model(config).save_pretrained(directory)
    BitImageProcessor().save_pretrained(directory)
    return {"teacher": str(directory), "teacher_size": 28, "teacher_width": 8, "distil_batch": 8}


def test_the_default_recipe_distils_and_learns(shop, teacher, tmp_path):
    changes = TINY | teacher | {"distil_steps": 40, "steps": 100, "moved_views": 2}
    metrics = recipes.train_default(
        Plan(settings=get_preset("default").apply_changes(changes), data=shop), tmp_path
    )
    assert (tmp_path / "distil.safetensors").exists()
    assert metrics["occasion_auc"] > 0.7


def test_the_papers_model_trains_exports_and_scores(shop, outfit, tmp_path):
    run_cli("train", shop, "--out", tmp_path, "--preset", "paper", *format_options(SMALL))
    run_cli("export", tmp_path, "--precision", "fp32")
    with Scorer(tmp_path / "model", "cpu") as scorer:
        result = scorer.score(outfit)
        assert scorer.score_many([outfit[:2], outfit[::-1]])[1].compatibility == pytest.approx(
            result.compatibility, abs=1e-3
        )
    assert set(result.occasions) == {"work", "weekend", "party"}
    assert result.backend.precision == "fp32"
    assert str(tmp_path.parent).encode() not in b"".join(
        p.read_bytes() for p in (tmp_path / "model").iterdir()
    )


def test_end_to_end_training_updates_the_encoder(shop, tmp_path):
    for name, end_to_end in (("frozen", False), ("live", True)):
        settings = get_preset("paper").apply_changes(SMALL | {"steps": 3, "end_to_end": end_to_end})
        recipes.train_baseline(Plan(settings=settings, data=shop), tmp_path / name)
    key = "encoder.backbone.network.conv1.weight"
    assert not torch.equal(
        read_weights(tmp_path / "frozen")[key], read_weights(tmp_path / "live")[key]
    )


def test_the_sequence_loss_is_equations_1_and_2():
    torch.manual_seed(0)
    settings = get_preset("paper").apply_changes({"embedding_width": 4, "lstm_width": 3})
    head = BiLstmHead(settings, HeadShape(6, 2, 2, 0)).eval()
    features, no_labels = torch.randn(3, 6), torch.zeros(1, 2)
    rows = torch.tensor([[0, 1, 2]])
    batch = RankingBatch(
        features, torch.zeros(3, 1), rows, rows[:, :0, None], rows, no_labels, no_labels
    )
    items = head.embed_features(features)
    states = head.lstm(items[None])[0][0]
    candidates = torch.cat([items, torch.zeros(1, 4)])
    forward = (head.next_item(states[:, :3]) @ candidates.T).log_softmax(1)[[0, 1, 2], [1, 2, 3]]
    backward = (head.previous_item(states[:, 3:]) @ candidates.T).log_softmax(1)[
        [0, 1, 2], [3, 0, 1]
    ]
    assert head.compute_loss(batch).item() == pytest.approx(
        -(forward.mean() + backward.mean()).item(), 1e-5
    )


@pytest.mark.parametrize("name", ["csn-glove-128", "csn-hglmm-128", "sce-net"])
def test_the_baselines_train(name, shop, tmp_path):
    rng = np.random.default_rng(0)
    lines = [
        f"{word} {' '.join(map(str, rng.normal(size=5)))}\n"
        for word in [*COLOURS, *DRAWING["GARMENTS"]]
    ]
    (tmp_path / "glove.txt").write_text("".join(lines))
    options = ["--preset", name, *format_options(TINY | {"steps": 100})]
    assert (
        "--word-vectors" in run_cli("train", shop, "--out", tmp_path / "r", *options, code=1).stderr
    )
    completed = run_cli(
        "train", shop, "--out", tmp_path / "r", *options, "--word-vectors", tmp_path / "glove.txt"
    )
    assert float(re.search(r"valid occasion_auc: (.*)", completed.stdout)[1]) > 0.85


def test_hglmm_gradients_vanish_at_the_fitted_mixture():
    rng = np.random.default_rng(0)
    vectors = np.column_stack([rng.laplace(size=39), rng.normal(size=39)]).astype(np.float32)
    assert np.abs(compute_hglmm_gradients(vectors, 0).mean(axis=0)).max() < 0.1


def test_a_killed_run_resumes_to_the_weights_of_an_uninterrupted_one(shop, tmp_path):
    command = ["train", shop, "--preset", "paper", *format_options(SMALL | {"steps": 200}), "--out"]
    run_cli(*command, tmp_path / "uninterrupted")
    process = subprocess.Popen(
        [sys.executable, "-m", "occasion", *map(str, command), tmp_path / "resumed"]
    )
    while process.poll() is None and not (tmp_path / "resumed" / "head.safetensors").exists():
        time.sleep(0.005)
    process.kill()
    process.wait()
    assert "not finished" in run_cli("export", tmp_path / "resumed", code=1).stderr
    assert "resuming at step" in run_cli(*command, tmp_path / "resumed").stderr
    assert are_equal(read_weights(tmp_path / "uninterrupted"), read_weights(tmp_path / "resumed"))
    assert "differs in: seed" in run_cli(*command, tmp_path / "resumed", "--seed", 1, code=1).stderr


def test_two_processes_equal_one_that_accumulates_two_batches(shop, tmp_path, monkeypatch):
    command = ["train", shop, "--preset", "paper", *format_options(SMALL), "--out"]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    output = run_python(*launcher, "-m", "occasion", *command, tmp_path / "two")
    assert output.count("valid compatibility_auc") == 1
    expected = read_weights(tmp_path / "two")

    def compute_difference(batch_count):
        monkeypatch.setenv("OCCASION_ACCUMULATE", str(batch_count))
        run_cli(*command, tmp_path / str(batch_count))
        actual = read_weights(tmp_path / str(batch_count))
        return max(float((actual[key] - expected[key]).abs().max()) for key in expected)

    # With one batch a step, the second process's batches are missing.
    same, other = compute_difference(2), compute_difference(1)
    print(same, other)
    assert same < 1e-4 and other > 1e-3


def test_images_and_outfits_alone_are_enough(shop, outfit, tmp_path):
    shutil.copytree(shop / "images", tmp_path / "data")
    rows = [line.rsplit(",", 1)[1] for line in (shop / "outfits.csv").read_text().splitlines()]
    (tmp_path / "data" / "outfits.csv").write_text("\n".join(rows))
    run_cli(
        "train",
        tmp_path / "data",
        "--out",
        tmp_path / "run",
        "--preset",
        "paper",
        *format_options(SMALL),
    )
    run_cli("export", tmp_path / "run")
    with Scorer(tmp_path / "run" / "model", "cpu") as scorer:
        result = scorer.score(outfit)
        with pytest.raises(OccasionError, match="without occasion labels"):
            scorer.score(outfit, "work")
    assert (result.occasions, result.occasion, result.notes) == ({}, None, [])
    assert 0 <= result.compatibility <= 1


def test_fine_tuning_copies_the_weights_of_labels_with_the_same_name():
    parent = load_model_network(Model())
    labels = parent.labels.replace(occasions=("gala", "work"))
    head = create_head(parent.settings, labels, parent.encoder.width, len(labels.vocabulary))
    copy_head_weights(parent, head, labels)
    assert torch.equal(
        head.occasion.weight[1], parent.head.occasion.weight[parent.labels.occasions.index("work")]
    )
    assert not head.occasion.weight[0].any()


def test_fine_tuning_adds_occasions_and_keeps_the_parents_verdicts(scorer, shop, outfit, tmp_path):
    data = shutil.copytree(shop, tmp_path / "data")
    (data / "outfits.csv").write_text(
        (shop / "outfits.csv").read_text().replace("weekend", "beach")
    )
    changes = format_options({"steps": 60, "taste_steps": 10, "moved_views": 0})
    run_cli("train", data, "--from", "default", "--out", tmp_path / "run", *changes)
    run_cli("export", tmp_path / "run")
    summer = [shop / f"images/red-{piece}.jpg" for piece in ("t-shirt", "shorts", "trainers")]
    with Scorer(tmp_path / "run" / "model", "cpu") as tuned:
        assert set(tuned.occasions) == {*scorer.occasions, "beach"}
        assert tuned.score(summer).suits["beach"] > 0.5 > tuned.score(outfit).suits["beach"]
        assert tuned.score(outfit).verdict == "works" and tuned.score(outfit).suits["sport"] < 0.1
        assert tuned.score_worn(outfit[0]) is None


@pytest.mark.parametrize("version", ["1", "2"])
def test_a_model_of_an_older_format_is_fine_tuned_from_its_stored_weights(version, shop, tmp_path):
    stored = ROOT / "tests" / "formats" / version
    photos = sorted(stored.glob("photos/*"))
    result = create_scorer(create_torch_backend(Model(stored / "model"))).score(photos)
    expected = json.loads((stored / "answers.json").read_text())["photos"]
    assert get_probabilities(result) == pytest.approx(expected, abs=0.05)
    changes = format_options({"steps": 2, "taste_steps": 2})
    run_cli("train", shop, "--from", stored / "model", "--out", tmp_path, *changes)
    trained = read_weights(tmp_path)
    parent = load_model_network(Model(stored / "model")).state_dict()
    assert torch.equal(trained["encoder.style.weight"], parent["encoder.style.weight"])
    assert not torch.equal(trained["head.occasion.weight"], parent["head.occasion.weight"])


@pytest.mark.parametrize(
    "options, message",
    [
        (["--set", "stps=3"], "Setting stps"),
        (["--set", "steps=0"], "Setting steps"),
        (["--preset", "huge"], "Unknown preset"),
        (["--from", "default", "--set", "lstm_width=4"], "architecture"),
    ],
)
def test_bad_settings_are_named(options, message, shop, tmp_path):
    assert message in run_cli("train", shop, "--out", tmp_path, *options, code=1).stderr


@pytest.fixture
def interrupt_and_resume(monkeypatch):
    """Runs a command, stops it after the first save of `checkpoint`, and runs it to its end."""

    def run_twice(checkpoint, *command):
        save = loop._save_state

        def save_and_stop(path, *state):
            save(path, *state)
            if path.name == checkpoint:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(loop, "_save_state", save_and_stop)
            run_cli(*command, code=1)
        assert "resuming at step" in run_cli(*command).stderr

    return run_twice


@pytest.mark.parametrize("stage", ["distil", "end_to_end", "parser"])
def test_every_stage_resumes_to_the_same_weights(
    stage, shop, masks, teacher, interrupt_and_resume, tmp_path
):
    distilling = TINY | teacher | {"distil_steps": 4, "steps": 4, "moved_views": 0}
    live = SMALL | {"end_to_end": True, "steps": 4}
    parsing = {"steps": 4, "batch": 2, "pretrained": False}
    checkpoint, *command = {
        "distil": ["distil", "train", shop, *format_options(distilling)],
        "end_to_end": ["head", "train", shop, "--preset", "paper", *format_options(live)],
        "parser": ["parser", "train-worn", masks, *format_options(parsing)],
    }[stage]
    run_cli(*command, "--out", tmp_path / "uninterrupted")
    interrupt_and_resume(f"{checkpoint}.safetensors", *command, "--out", tmp_path / "resumed")
    assert are_equal(read_weights(tmp_path / "uninterrupted"), read_weights(tmp_path / "resumed"))


def test_a_weight_that_the_model_lacks_is_an_error(shop, tmp_path, monkeypatch):
    build = StylistHead.__init__

    def add_layer(head, *arguments):
        build(head, *arguments)
        head.renamed = torch.nn.Linear(2, 2)

    monkeypatch.setattr(StylistHead, "__init__", add_layer)
    completed = run_cli("train", shop, "--from", "default", "--out", tmp_path, code=1)
    assert "head.renamed.weight" in completed.stderr


def test_a_directory_with_other_weights_is_refused_as_a_run(shop, tmp_path):
    (tmp_path / "weights.safetensors").write_text("mine")
    assert (
        "is not a run"
        in run_cli("train", shop, "--from", "default", "--out", tmp_path, code=1).stderr
    )
    assert (tmp_path / "weights.safetensors").read_text() == "mine"


def test_a_parser_trains_and_exports_from_a_users_masks(masks, tmp_path):
    settings = ["--set=steps=60", "--set=batch=4", "--set=pretrained=false"]
    run_cli("train-worn", masks, "--out", tmp_path / "run", *settings)
    run_cli("export", tmp_path / "run")
    with Scorer(tmp_path / "run" / "model", "cpu") as own:
        assert {item.category for item in own.score_worn(masks / "0.jpg").items} == {
            "top",
            "bottom",
        }


@pytest.mark.parametrize("backbone, size", [("resnet50", 128), ("convnext_atto", 64)])
def test_other_backbones_distil_and_export(backbone, size, shop, outfit, teacher, tmp_path):
    changes = {"backbone": backbone, "size": size, "pretrained": False, "distil_steps": 2}
    changes |= {"blocks": (1, 1, 1, 1)} if backbone == "resnet50" else {}
    changes |= teacher | {"steps": 60, "batch": 4, "distil_batch": 4, "moved_views": 0}
    changes |= {"taste_steps": 2, "describing_steps": 2}
    run_cli("train", shop, "--out", tmp_path, *format_options(changes))
    run_cli("export", tmp_path, "--precision", "fp32")
    photos = [Item(photo, "top") for photo in outfit[:2]]
    expected = create_scorer(create_torch_backend(Model(tmp_path / "model"))).score(photos)
    with Scorer(tmp_path / "model", "cpu") as scorer:
        assert get_probabilities(scorer.score(photos)) == pytest.approx(
            get_probabilities(expected), abs=0.01
        )


def test_a_transformer_is_refused_as_a_backbone(shop, tmp_path):
    changes = {"backbone": "vit_tiny_patch16_224", "pretrained": False}
    completed = run_cli("train", shop, "--out", tmp_path, *format_options(changes), code=1)
    assert "Choose a convolutional network" in completed.stderr


def test_views_are_drawn_as_finely_as_the_input(monkeypatch, outfit):
    sizes = []
    finish = views._render_view
    monkeypatch.setattr(
        views, "_render_view", lambda *given: sizes.append(given[0].size) or finish(*given)
    )
    rng = np.random.default_rng(0)
    shot = views.trim_photo(load_photo(outfit[1]))
    views.make_composited_view(shot, [draw_backdrop(rng)], Preprocessing(size=224), rng)
    assert max(sizes[0]) >= 224


def test_the_weights_with_the_best_valid_metrics_are_kept():
    class Overshooting(loop.Objective):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def forward(self, rng, progress):
            return -self.weight.sum()

        def compute_metrics(self):
            return {"negative_distance": -abs(self.weight.item() - 2)}

    objective = Overshooting()
    loop.fit_objective(objective, loop.Schedule(100, 0.1, 0, 0, checks=50), None, "Training")
    assert objective.weight.item() == pytest.approx(2, abs=0.2)
