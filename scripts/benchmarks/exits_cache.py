"""Keep a backbone's features on disk, so that the exits benchmarks pay for each pass once."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch

from idpr.exits import readouts
from idpr.files import atomic_file

SHARD = 1000


def both(tokens, packing):
    return torch.cat((readouts.pooled(tokens, packing), readouts.last(tokens, packing)), 1)


def cached(folder: Path):
    """Make a stand-in for `readouts.extract` that reads a sequence once, for both readouts."""

    def extract(backbone, sequences, checkpoints, read, progress=None):
        usual = readouts.default_checkpoints(backbone.depth)
        own = folder / _name((backbone.name, backbone.precision, usual))
        known = {}
        for path in own.glob("*.json"):
            features = np.load(path.with_suffix(".npy"), mmap_mode="r").swapaxes(0, 1)
            known.update(zip(map(tuple, json.loads(path.read_text())), features, strict=True))
        missing = [tokens for tokens in sequences if tokens not in known]
        for start in range(0, len(missing), SHARD):
            part = missing[start : start + SHARD]
            features = readouts.extract(backbone, part, usual, both)
            with atomic_file(own / f"{_name(part)}.npy") as file:
                np.save(file, features)
            with atomic_file(own / f"{_name(part)}.json") as file:
                file.write(json.dumps(part).encode())
            known.update(zip(part, features.swapaxes(0, 1), strict=True))
        steps = [usual.index(blocks) for blocks in checkpoints]
        cut = known[sequences[0]].shape[1] * 2 // 3
        columns = slice(None, cut) if read is readouts.pooled else slice(cut, None)
        return np.stack([known[tokens][steps, columns] for tokens in sequences], 1)

    return extract


def _name(value):
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
