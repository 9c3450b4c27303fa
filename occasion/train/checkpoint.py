"""What training stores: files of tensors, and the run directory with its plan."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import safetensors.torch
from filelock import FileLock, Timeout
from pydantic import AfterValidator, BaseModel, SerializeAsAny
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from occasion.runtime.errors import OccasionError
from occasion.runtime.model.directory import compute_digest
from occasion.runtime.model.legacy import upgrade_settings
from occasion.runtime.support.files import translate_write_errors, write_atomically
from occasion.train.hardware import is_first_process, join_process_group, wait_for_processes
from occasion.train.legacy import parse_stored_settings
from occasion.train.settings import Settings

CHECKPOINT_FORMAT = 3
PLAN_FILE = "run.json"
WEIGHTS_FILE = "weights.safetensors"
_ResolvedPath = Annotated[Path, AfterValidator(lambda path: path.resolve())]


class Plan(BaseModel):
    """All inputs that determine a run's weights. A run resumes only with the same plan."""

    format: int = CHECKPOINT_FORMAT
    task: Literal["outfits", "worn"] = "outfits"
    settings: SerializeAsAny[Settings]
    data: _ResolvedPath
    data_digest: str = ""  # set by `open_run`
    more_data: tuple[_ResolvedPath, ...] = ()
    weights: _ResolvedPath | None = None  # a trained encoder or parser, which skips that stage
    readouts: _ResolvedPath | None = None  # of the teacher, whose outputs the head also learns
    photos: tuple[_ResolvedPath, ...] = ()
    not_clothes: tuple[_ResolvedPath, ...] = ()
    word_vectors: _ResolvedPath | None = None
    start: _ResolvedPath | None = None  # the model of `--from`


def save_tensors(
    path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any], **labels: object
) -> None:
    content = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    header = {"occasion": {"format": CHECKPOINT_FORMAT, **metadata}, **labels}
    encoded = {name: json.dumps(value) for name, value in header.items()}
    write_atomically(path, safetensors.torch.save(content, encoded))


def read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors of any safetensors file, and the JSON arrays and objects in its header."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            header = (file.metadata() or {}).items()
        return tensors, {name: json.loads(text) for name, text in header if text[:1] in ("[", "{")}
    except (OSError, SafetensorError, ValueError) as error:
        raise OccasionError(f"Cannot read weights from {path}: {error}") from error


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the `tensors` and `metadata` that `save_tensors` wrote."""
    tensors, header = read_safetensors(path)
    if "occasion" not in header:
        raise OccasionError(f"{path} is not a checkpoint: its header has no key 'occasion'.")
    if header["occasion"]["format"] > CHECKPOINT_FORMAT:
        raise OccasionError(f"{path} was written by a newer release. Upgrade occasion.")
    return tensors, header["occasion"]


def assign_weights(
    module: nn.Module, tensors: Mapping[str, Tensor], source: Path, optional: tuple[str, ...] = ()
) -> None:
    """Load `tensors` into `module`. Only weights with a prefix in `optional` may be missing."""
    state = module.state_dict()
    for name, weight in state.items():
        if name in tensors and tensors[name].shape == weight.shape:
            state[name] = tensors[name]
        elif not name.startswith(optional) and not name.endswith("num_batches_tracked"):
            raise OccasionError(
                f"{source} has no weight {name} of shape {tuple(weight.shape)}. "
                "Its architecture and labels must match those of the network that loads it."
            )
    module.load_state_dict(state)


def read_plan(directory: Path) -> Plan:
    try:
        fields = json.loads((directory / PLAN_FILE).read_bytes())
        if fields["format"] > CHECKPOINT_FORMAT:
            raise OccasionError(f"The run {directory} needs a newer release. Upgrade occasion.")
        fields["settings"] = upgrade_settings(fields["settings"], fields["format"])
        return Plan.model_validate(fields | {"settings": parse_stored_settings(fields["settings"])})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise OccasionError(f"{directory / PLAN_FILE} is missing or damaged: {error}") from error


def create_plan(directory: Path, base: Settings, changes: Mapping[str, Any], **fields: Any) -> Plan:
    """Apply `changes` to `base`. Older formats had other presets, so their runs keep theirs."""
    stored = read_plan(directory) if (directory / PLAN_FILE).exists() else None
    if stored and stored.format < CHECKPOINT_FORMAT:
        base, changes = stored.settings, upgrade_settings(dict(changes), stored.format)
    run_format = stored.format if stored else CHECKPOINT_FORMAT
    return Plan(format=run_format, settings=base.apply_changes(changes), **fields)


def compute_data_digest(records: object) -> str:
    return compute_digest(repr(records).encode())[:24]


@contextmanager
def open_run(directory: Path, plan: Plan, data_digest: str) -> Iterator[None]:
    """Lock `directory` for this process and any others that `torchrun` started with it."""
    with join_process_group(), translate_write_errors(directory), ExitStack() as stack:
        if is_first_process():
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / ".lock", timeout=0))
            except Timeout:
                raise OccasionError(f"Another process is training in {directory}.") from None
            _write_or_verify_plan(directory, plan.model_copy(update={"data_digest": data_digest}))
        wait_for_processes()
        yield
        wait_for_processes()


def _write_or_verify_plan(directory: Path, plan: Plan) -> None:
    if not (directory / PLAN_FILE).exists():
        if file := next(directory.glob("*.safetensors"), None):
            raise OccasionError(f"{directory} is not a run but holds {file.name}. Change --out.")
        write_atomically(directory / PLAN_FILE, plan.model_dump_json(indent=2))
        return
    old, new = (
        {**dict(p), **dict(p.settings), "settings": 0} for p in (read_plan(directory), plan)
    )
    if differing := {name.removesuffix("_digest") for name in new if new[name] != old.get(name)}:
        raise OccasionError(
            f"{directory} holds another run (it differs in: {', '.join(sorted(differing))}). "
            "Repeat its command to resume it, or name a new directory with --out."
        )


def load_final_weights(directory: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    if not (directory / WEIGHTS_FILE).exists():
        raise OccasionError(
            f"The run {directory} is not finished. Repeat its command to resume it."
        )
    return load_tensors(directory / WEIGHTS_FILE)
