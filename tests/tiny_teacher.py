"""A random two-layer SigLIP tower with read-outs, so that no test downloads the real one."""

import torch
import transformers

from occasion.train.models.teacher import Readouts, compute_tower_digest, load_tower

WIDTH = 32


def save_tiny_tower(directory, seed=0):
    torch.manual_seed(seed)
    config = transformers.SiglipVisionConfig(
        hidden_size=WIDTH, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2
    )
    transformers.SiglipVisionModel(config).half().save_pretrained(directory)
    return directory


def create_readouts(labels, tower_directory, style_width=165, **metadata):
    """Two phrases for each kind and two for no garment. Labels are listed in reverse order."""
    kinds = [*labels.traits["kind"][::-1], None] * 2
    names = {"kind": [[f"phrase {index}", kind] for index, kind in enumerate(kinds)]}
    names |= {name: labels.traits[name][::-1] for name in ("colour", "pattern", "department")}
    generator = torch.Generator().manual_seed(0)
    weights = {}
    for name, rows in (names | {"style": range(style_width)}).items():
        weights[f"{name}.weight"] = 2 * torch.randn(len(rows), WIDTH, generator=generator)
        weights[f"{name}.bias"] = torch.randn(len(rows), generator=generator)
    digest = compute_tower_digest(load_tower(tower_directory))
    return Readouts(weights, names | {"tower_digest": digest} | metadata)
