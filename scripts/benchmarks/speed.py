"""Time each interface beside its peer; a part whose flags are absent is left out."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from scripts.benchmarks import batches, classify, gateway, latency

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--litellm", type=Path, help="LiteLLM's program, for the gateway's part")
    parser.add_argument("--llama-server", type=Path, help="with --gguf, for the embedded worker's")
    parser.add_argument("--gguf", type=Path, help="SmolLM2-1.7B-Instruct in Q8_0")
    parser.add_argument("--at-once", type=int, default=32, help="requests to those, up to 32")
    parser.add_argument("--classifier", type=Path, help="one fitted on BANKING77")
    parser.add_argument("--problems", type=int, help="how many to collect, such as 100000")
    parser.add_argument("--pool", type=Path, help="the `local` pool, for latency")
    flags = parser.parse_args()
    print("| Measure | idpr | Beside | Ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as name:
        if flags.litellm:
            gateway.measure(flags.data, Path(name), flags.litellm)
        if flags.problems:
            batches.measure(flags.data, Path(name), flags.problems)
        if flags.classifier:
            classify.measure(flags.data, Path(name), flags.classifier)
        if flags.pool:
            latency.measure(Path(name), flags.pool)
        if flags.llama_server and flags.gguf:
            from scripts.benchmarks import embedded

            embedded.measure(flags.data, Path(name), flags.llama_server, flags.gguf, flags.at_once)
