"""The training loop of every stage: seeded by step, resumable, and distributed with DDP."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from occasion.runtime.errors import OccasionError
from occasion.runtime.support.progress import print_message, track_progress
from occasion.train.checkpoint import load_tensors, save_tensors
from occasion.train.hardware import get_batch_indices, get_device, is_first_process, map_in_workers
from occasion.train.settings import Settings

Metrics = dict[str, float]
_SAVE_INTERVAL_SECONDS = 60


class Objective(nn.Module):
    """A model with its data. Its submodules' attribute names are keys in stored checkpoints."""

    def forward(self, rng: Generator, progress: float) -> Tensor:
        """Sample one batch with `rng` and return its loss. `progress` runs from 0 to 1."""
        raise NotImplementedError

    def compute_metrics(self) -> Metrics:
        """Evaluate on `valid`. The weights with the highest sum of metrics are kept."""
        return {}


class RenderingObjective(Objective):
    """An objective whose batches are images that worker processes render ahead of time."""

    def __init__(self, step_count: int, seed: int) -> None:
        super().__init__()
        self._step_count = step_count
        self._seed = seed
        self._batch_indices = get_batch_indices()
        self._batches: Iterator[list[np.typing.NDArray[np.generic]]] | None = None

    def render_batch(self, rng: Generator) -> Sequence[tuple[object, ...]]:
        """Return one tuple of arrays for each example."""
        raise NotImplementedError

    def fetch_batch(self, progress: float) -> list[Tensor]:
        count = len(self._batch_indices)

        def render_job(job: int) -> list[np.typing.NDArray[np.generic]]:
            seed = [self._seed, job // count, self._batch_indices[job % count], 1]
            examples = self.render_batch(np.random.default_rng(seed))
            return [np.array(column) for column in zip(*examples, strict=True)]

        if self._batches is None:
            first_step = round(progress * self._step_count)
            self._batches = map_in_workers(
                render_job, range(first_step * count, self._step_count * count)
            )
        return [torch.from_numpy(column).to(get_device()) for column in next(self._batches)]

    def stop_workers(self) -> None:
        self._batches = None


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    weight_decay: float
    seed: int
    checks: int = 10  # number of validations
    keep_best: bool = True  # False keeps the last weights, for a valid split too small to choose
    anchor: float = 0.0  # decay toward the initial weights, as a multiple of the learning rate

    @classmethod
    def from_settings(cls, settings: Settings) -> "Schedule":
        rates = settings.learning_rate, settings.weight_decay
        return cls(settings.steps, *rates, settings.seed, settings.checks)

    def get_learning_rate(self, step: int) -> float:
        warm_up = min(1, (step + 1) / (0.04 * self.steps))
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2


@dataclass
class _State:
    step: int = 0
    best_metrics: Metrics | None = None
    best_weights: dict[str, Tensor] | None = None


def fit_objective(
    objective: Objective, schedule: Schedule, checkpoint: Path | None, label: str
) -> Metrics:
    """Train, leave the best weights in `objective`, and return their metrics on `valid`."""
    trained = [p for p in objective.to(get_device()).parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": schedule.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, fused=True)
    origins = [weight.detach().clone() for weight in trained] if schedule.anchor else []
    state = _State()
    if checkpoint and checkpoint.exists():
        state = _restore_state(checkpoint, objective, optimizer)
        if state.step < schedule.steps and is_first_process():
            print_message(f"{label}: resuming at step {state.step}")
    compute_loss: Callable[[Generator, float], Tensor] = objective
    if distributed.is_initialized():
        compute_loss = DistributedDataParallel(objective, find_unused_parameters=True)
    batch_indices = get_batch_indices()
    saved_at = time.monotonic()
    interval = math.ceil(schedule.steps / schedule.checks)
    for step in track_progress(range(state.step, schedule.steps), label):
        learning_rate = schedule.get_learning_rate(step)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate
        objective.train()
        optimizer.zero_grad()
        for index in batch_indices:
            # Every batch has its own seed, so a resumed run needs no generator state.
            rng = np.random.default_rng([schedule.seed, step, index])
            torch.manual_seed(int(rng.integers(2**62)))
            loss = compute_loss(rng, step / schedule.steps)
            if not loss.isfinite():
                raise OccasionError(f"{label} diverged at step {step}. Lower learning_rate.")
            (loss / len(batch_indices)).backward()
        nn.utils.clip_grad_norm_(trained, 5.0, foreach=True)
        optimizer.step()
        for weight, origin in zip(trained, origins, strict=False):
            weight.data.lerp_(origin, min(1.0, schedule.anchor * learning_rate))
        state.step = step + 1
        if is_validation_step := state.step % interval == 0 or state.step == schedule.steps:
            heading = f"{label} {state.step}/{schedule.steps}: loss {loss:.3f}"
            _validate_weights(objective, state, schedule.keep_best, heading)
        is_save_due = time.monotonic() - saved_at > _SAVE_INTERVAL_SECONDS
        if checkpoint and (is_validation_step or is_save_due) and is_first_process():
            _save_state(checkpoint, objective, optimizer, state)
            saved_at = time.monotonic()
    if isinstance(objective, RenderingObjective):
        objective.stop_workers()
    if state.best_weights:
        objective.load_state_dict(state.best_weights)
    objective.eval()
    return state.best_metrics or {}


@torch.no_grad()
def _validate_weights(objective: Objective, state: _State, keep_best: bool, heading: str) -> None:
    metrics = {k: v for k, v in objective.eval().compute_metrics().items() if math.isfinite(v)}
    if is_first_process():
        print_message(", ".join([heading, *(f"{k} {v:.3f}" for k, v in metrics.items())]))
    best = state.best_metrics
    if not (keep_best and best) or sum(metrics.values()) >= sum(best.values()):
        state.best_metrics = metrics
        state.best_weights = {name: value.clone() for name, value in objective.state_dict().items()}


def _save_state(path: Path, model: nn.Module, optimizer: torch.optim.AdamW, state: _State) -> None:
    groups = {"now": model.state_dict(), "best": state.best_weights or {}}
    groups |= optimizer.state_dict()["state"]
    tensors = {f"{key}/{name}": v for key, group in groups.items() for name, v in group.items()}
    save_tensors(path, tensors, {"step": state.step, "figures": state.best_metrics})


def _restore_state(path: Path, model: nn.Module, optimizer: torch.optim.AdamW) -> _State:
    tensors, metadata = load_tensors(path)
    groups: dict[str, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        group, name = key.split("/", 1)
        groups.setdefault(group, {})[name] = value
    model.load_state_dict(groups.pop("now"))
    state = _State(metadata["step"], metadata["figures"], groups.pop("best", None))
    moments = {int(index): values for index, values in groups.items()}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    # A file holds tensors contiguously, and fused AdamW reads a moment with its weight's strides.
    for weight, values in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            values[name] = torch.empty_like(weight).copy_(values[name])
    return state
