"""`/classify` as a client sees it."""

import statistics
from pathlib import Path

from idpr.storage.labelled import read_labelled
from scripts.benchmarks import servers
from scripts.benchmarks.load import load, row


def measure(data: Path, folder: Path, classifier: Path) -> None:
    texts = [each.text for each in read_labelled(str(data / "labels" / "banking77-test.csv"))][::3]
    with (
        servers.worker() as worker,
        servers.gateway(
            folder, *servers.remote(worker, worker), "--classifier", classifier
        ) as ours,
    ):
        replies = load(ours, "/classify", ({"text": text} for text in texts[::4]))
        row("`/classify`, one text, mean", statistics.mean(r.seconds for r in replies) * 1e3, "ms")
        [reply] = load(ours, "/classify", [{"text": texts}])
        row(f"`/classify`, a list of {len(texts):,}, each", reply.seconds / len(texts) * 1e3, "ms")
