"""An export beside the classifier that it was made from, on BANKING77's test queries.

    python -m scripts.benchmarks.export DATA CLASSIFIER EXPORT [PART ...] [--encoder FILE.onnx]

The parts are `labels`, `times`, `served`, `beside` and `browser`; by default, all. `--encoder`
names the whole float32 model as another tool exported it, for `beside`. Times are CPU time on one
thread, taken in turns.
"""

import argparse
import os
import shutil
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

from idpr.exits.export.runtime import ExportedClassifier
from idpr.exits.gates import FixedDepth
from idpr.exits.loading import load_classifier
from idpr.storage.labelled import read_labelled
from scripts.benchmarks import servers
from scripts.benchmarks.load import load
from scripts.benchmarks.whole_encoder import rivals
from tests.exits.browsing import CLASSIFY_ALL, OPEN, served_folder

PARTS = ("labels", "times", "served", "beside", "browser")
TURN = 50  # texts that one method takes in a row


class Benchmark:
    def __init__(self, flags):
        self.flags = flags
        self.examples = read_labelled(str(flags.data / "labels" / "banking77-test.csv"))
        self.texts = [example.text for example in self.examples]
        self.timed = self.texts[:: flags.every]
        self.export = ExportedClassifier.load(flags.export, threads=1)

    def labels(self):
        found = {
            "PyTorch": load_classifier(self.flags.classifier).classify(self.texts),
            "export": self.export.classify(self.texts),
        }
        for name, decisions in found.items():
            right = share(decisions, self.examples)
            blocks = statistics.mean(decision.blocks for decision in decisions)
            print(f"{name}: {right:.2%} right, {blocks:.2f} blocks")
        print(f"The same label, or both rejected: {share(*found.values()):.2%}")

    def times(self):
        source = load_classifier(self.flags.classifier)
        methods = {
            "PyTorch": source.classify,
            "export": self.export.classify,
            "export, full depth": self._full_depth,
        }
        seconds = {name: [] for name in methods}
        with source.clock() as now:
            for part in turns(self.timed):
                for name, method in methods.items():
                    method(part[:1])  # to warm up
                    for text in part:
                        began = now()
                        method([text])
                        seconds[name].append(now() - began)
            listed = {}
            for name, method in methods.items():
                began = now()
                method(self.timed)
                listed[name] = 1e3 * (now() - began) / len(self.timed)
        for name, each in seconds.items():
            mean, median = 1e3 * statistics.mean(each), 1e3 * statistics.median(each)
            print(
                f"{name}: {mean:.2f} ms alone (median {median:.2f}), {listed[name]:.2f} in a list"
            )

    def served(self):
        """The server's CPU time for `/classify`."""
        with TemporaryDirectory() as scratch, servers.worker() as worker:

            def gateway(name, folder):
                remote = servers.remote(worker, worker)
                return servers.gateway(Path(scratch, name), *remote, "--classifier", folder)

            with (
                gateway("source", self.flags.classifier) as source,
                gateway("export", self.flags.export) as export,
            ):
                both = {"PyTorch": source, "export": export}
                singles = [[{"text": text} for text in part] for part in turns(self.timed)]
                shapes = {"warming up": singles[:1], "alone": singles}
                shapes["in one list"] = [[{"text": self.timed}]]
                for shape, parts in shapes.items():
                    began = {name: server.cpu for name, server in both.items()}
                    for bodies in parts:
                        for server in both.values():
                            load(server, "/classify", bodies)
                    for name, server in both.items():
                        each = 1e3 * (server.cpu - began[name]) / len(self.timed)
                        if shape != "warming up":
                            print(f"/classify, {name}, {shape}: {each:.2f} ms a text")
                for name, server in both.items():
                    print(f"{name}: the server holds {server.megabytes:,.0f} MB")

    def beside(self):
        """The export and the whole encoder, each through HTTP and in this process."""
        if self.flags.encoder is None:
            return
        training = read_labelled(str(self.flags.data / "labels" / "banking77-train.csv"))
        trial = [example.text for example in training[::400]]
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            flags = ["--classifier", self.flags.export]
            server = stack.enter_context(servers.gateway(scratch, *flags))
            methods = {
                "/classify": partial(over_http, server),
                "export, no HTTP": partial(in_process, self.export.classify),
            }
            encoders = rivals(self.export.tokenizer, self.flags.encoder, trial, scratch)
            for name, encoder in encoders.items():
                print(f"{name}: {encoder.path.name}, memory pattern {encoder.memory_pattern}")
                command = [sys.executable, "-m", "scripts.benchmarks.whole_encoder"]
                command += [self.flags.export, encoder.path]
                command += ["--memory-pattern"] if encoder.memory_pattern else []
                server = stack.enter_context(servers.running(command, "/"))
                methods[f"{name}, HTTP"] = partial(over_http, server)
                methods[f"{name}, no HTTP"] = partial(in_process, encoder)
            for method in methods.values():
                method(turns(2 * trial, 1))  # to warm up
            for shape, size in (("alone", 1), ("in a list", TURN)):
                self._take_turns(methods, shape, size)

    def _take_turns(self, methods, shape, size):
        cpu, clock = Counter(), Counter()
        for part in turns(self.timed):
            for name, method in methods.items():
                began = time.perf_counter()
                cpu[name] += method(turns(part, size))
                clock[name] += time.perf_counter() - began
        print(f"The machine's load is {os.getloadavg()[0]:.1f}.")
        for name in methods:
            used, waited = (1e3 * each[name] / len(self.timed) for each in (cpu, clock))
            print(
                f"{name}, {shape}: {used:.2f} ms a text ({waited:.2f} by the clock), "
                f"{cpu[name] / cpu['/classify']:.2f} times /classify"
            )

    def browser(self):
        expected = self.export.classify(self.timed)
        median = statistics.median_low(decision.blocks for decision in expected)
        easy = [text for text, d in zip(self.timed, expected, strict=True) if d.blocks <= median]
        with sync_playwright() as driver:
            self._visit(driver, f"Texts that leave by block {median}", easy[:TURN], False)
            found = self._visit(driver, "All texts", self.timed, False)
            self._visit(driver, "Full depth", self.timed, True)
        source = load_classifier(self.flags.classifier).classify(self.timed)
        for name, decisions in (("the export", expected), ("PyTorch", source)):
            same = np.mean([a["label"] == b.label for a, b in zip(found, decisions, strict=True)])
            print(f"The same label as {name}: {same:.2%} of {len(found):,}")

    def _visit(self, driver, title, texts, full_depth):
        """In a new browser: a few texts that load every stage needed, and then the timed pass."""
        program = shutil.which("chromium")
        with (
            served_folder(self.flags.export) as site,
            driver.chromium.launch(executable_path=program) as browser,
        ):
            page = browser.new_page()
            page.goto(f"{site.url}/demo.css")  # a page of this origin that starts nothing
            renderers = [
                process
                for process in psutil.Process().children(recursive=True)
                if "--type=renderer" in " ".join(process.cmdline())
            ]
            cpu = lambda: sum(sum(each.cpu_times()[:2]) for each in renderers)  # noqa: E731
            memory, began = peak_megabytes(renderers), cpu()
            page.evaluate(OPEN)

            def classify(part):
                return page.evaluate(CLASSIFY_ALL, [[[text, None] for text in part], full_depth])

            def stages():
                return page.evaluate("classifier.describe()")["stages"]

            decisions = self.export.classify(texts)
            _, deepest = max(zip((d.blocks for d in decisions), texts, strict=True))
            classify([deepest])
            cold = cpu() - began
            classify(texts[:TURN])  # the browser optimises WebAssembly as it runs
            before, began, started = stages(), cpu(), time.monotonic()
            found = classify(texts)
            warm, wall, after = cpu() - began, time.monotonic() - started, stages()
            fetched = [self.flags.export / path.lstrip("/") for path in set(site.requests)]
            runs = {b["blocks"]: b["runs"] - a["runs"] for a, b in zip(before, after, strict=True)}
            left = Counter(each["blocks"] for each in found)
            assert all(n == sum(left[b] for b in left if b >= at) for at, n in runs.items())
            print(
                f"{title} ({len(texts):,}): "
                f"{sum(path.stat().st_size for path in fetched if path.is_file()) / 1e6:.1f} MB, "
                f"compiled in {sum(stage['compileMs'] or 0 for stage in after):,.0f} ms by the "
                f"clock, first text {1e3 * cold:,.0f} ms, "
                f"peak {peak_megabytes(renderers) - memory:,.0f} MB above an empty page, warm "
                f"{1e3 * warm / len(texts):.1f} ms ({1e3 * wall / len(texts):.1f} by the clock); "
                f"runs by stage {runs}"
            )
            return found

    def _full_depth(self, texts):
        rows = self.export.encode(texts, [None] * len(texts))
        self.export.decide(rows, FixedDepth(self.export.depth))


def over_http(server, lists):
    """Give the server's CPU seconds for a request of each list."""
    began = server.cpu
    load(server, "/classify", ({"text": each if each[1:] else each[0]} for each in lists))
    return server.cpu - began


def in_process(method, lists):
    began = time.process_time()
    for texts in lists:
        method(texts)
    return time.process_time() - began


def share(some, others):
    return statistics.mean(a.label == b.label for a, b in zip(some, others, strict=True))


def turns(texts, size=TURN):
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def peak_megabytes(processes):
    """Linux's high-water mark of resident memory."""
    statuses = [Path(f"/proc/{process.pid}/status").read_text() for process in processes]
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "classifier", "export"):
        parser.add_argument(name, type=Path)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--encoder", type=Path)
    parser.add_argument("--every", type=int, default=3, help="time one query in so many")
    flags = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # for the servers too
    benchmark = Benchmark(flags)
    for part in flags.parts:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
