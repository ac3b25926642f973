"""Keep a backbone's features on disk, so that the exits benchmarks pay for each pass once."""

import hashlib
from pathlib import Path

import numpy as np
import torch

from idpr.exits import readouts
from idpr.storage.files import atomic_file

SHARD = 1000


def both(tokens, packing):
    return torch.cat((readouts.pooled(tokens, packing), readouts.last(tokens, packing)), 1)


def cached(folder: Path):
    """Make a stand-in for `readouts.extract` that resumes, and serves both readouts from a pass."""

    def extract(backbone, sequences, checkpoints, read, progress=None):
        order = sorted(range(len(sequences)), key=lambda i: (len(sequences[i]), sequences[i]))
        usual = readouts.default_checkpoints(backbone.depth)
        steps, shards = [usual.index(blocks) for blocks in checkpoints], []
        for start in range(0, len(order), SHARD):
            part = [sequences[i] for i in order[start : start + SHARD]]
            key = repr((backbone.name, backbone.precision, usual, part))
            path = folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npy"
            if not path.exists():
                with atomic_file(path) as file:
                    np.save(file, readouts.extract(backbone, part, usual, both))
            shard = np.load(path, mmap_mode="r")[steps]
            cut = shard.shape[2] * 2 // 3
            shards.append(shard[..., :cut] if read is readouts.pooled else shard[..., cut:])
        return np.concatenate(shards, 1).take(np.argsort(order), 1)

    return extract
