"""scripts/init-env and scripts/start-workers."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.deploy.shipped import ROOT, output, pods, program

INIT_ENV, START_WORKERS = ROOT / "scripts/init-env", ROOT / "scripts/start-workers"

# Takes vLLM's place: notes how it was started and stopped, and answers /health.
ENGINE = """
import http.server, json, os, pathlib, signal, sys
flags = dict(zip(sys.argv[2::2], sys.argv[3::2]))
note = pathlib.Path(sys.argv[0]).with_name(pathlib.Path(flags["--config"]).stem)
seen = {name: os.environ[name] for name in ("CUDA_VISIBLE_DEVICES", "VLLM_API_KEY")}
note.write_text(json.dumps(flags | seen | {"pid": os.getpid()}))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(note.with_suffix(".drained").touch()))
class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
http.server.HTTPServer(("127.0.0.1", int(flags["--port"])), Health).serve_forever()
"""


def settings_in(file):
    return dict(line.split("=", 1) for line in file.read_text().splitlines())


def test_init_env_writes_private_and_different_keys_and_prints_none(tmp_path):
    said = output(INIT_ENV, file := tmp_path / ".env")
    keys = settings_in(file)
    variables = [v for pod in pods().values() for v in pod["containers"][0].get("env", ())]
    secrets = [each["valueFrom"]["secretKeyRef"] for each in variables if "valueFrom" in each]
    assert set(keys) == {each["key"] for each in secrets if not each.get("optional")}
    assert len(set(keys.values())) == len(keys)
    assert all(len(key) == 48 and key not in said for key in keys.values())
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("mine", ["IDPR_API_KEY=mine", "export IDPR_API_KEY = 'mine'\r\n"])
def test_init_env_never_replaces_a_key(tmp_path, mine):
    (file := tmp_path / ".env").write_bytes(mine.encode())
    output(INIT_ENV, file)
    first = file.read_bytes()
    output(INIT_ENV, file)
    assert file.read_bytes() == first
    assert first.decode().splitlines()[0] == mine.strip()
    assert first.count(b"IDPR_API_KEY") == first.count(b"\nIDPR_ADMIN_KEY=") == 1


def test_init_env_points_out_an_empty_key(tmp_path):
    (file := tmp_path / ".env").write_text('IDPR_ADMIN_KEY=""\n')
    done = subprocess.run([INIT_ENV, file], capture_output=True, text=True)
    assert done.returncode == 1
    assert "IDPR_ADMIN_KEY is empty" in done.stderr


@contextmanager
def workers(folder, gpus):
    program("curl")
    (engine := folder / "vllm").write_text(f"#!{sys.executable} -S\n{ENGINE}")
    engine.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        fast, slow = (str(each.getsockname()[1]) for each in (a, b))
    with subprocess.Popen(
        [START_WORKERS, "--gpus", gpus, "--fast-port", fast, "--slow-port", slow],
        env=os.environ | {"VLLM": str(engine), "IDPR_FAST_KEY": "f", "IDPR_SLOW_KEY": "s"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            for port in (fast, slow):
                assert f"http://127.0.0.1:{port}/v1" in process.stdout.readline()
            yield process, [json.loads((folder / name).read_text()) for name in ("fast", "slow")]
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [("3", [("3", "0.28"), ("3", "0.62")]), ("2,3", [("2", None), ("3", None)])],
)
def test_workers_start_on_loopback_and_drain_when_stopped(tmp_path, gpus, expected):
    with workers(tmp_path, gpus) as (_, seen):
        pass
    assert [
        (s["CUDA_VISIBLE_DEVICES"], s.get("--gpu-memory-utilization")) for s in seen
    ] == expected
    assert [(s["--host"], s["VLLM_API_KEY"]) for s in seen] == [("127.0.0.1", k) for k in "fs"]
    assert len(list(tmp_path.glob("*.drained"))) == 2


def test_one_workers_death_stops_the_other(tmp_path):
    with workers(tmp_path, "0") as (process, (_, slow)):
        os.kill(slow["pid"], signal.SIGKILL)
        assert "The slow worker has ended" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert (tmp_path / "fast.drained").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "needs keys"),
        (["--gpus", "0,1,2"], "one GPU or two"),
        (["--fast-port", "8002"], "two different numbers"),
        (["--gpus"], "Usage"),
        (["--gpus", "0"], "is not installed"),
    ],
)
def test_start_workers_refuses(tmp_path, flags, cause):
    env = os.environ | {"VLLM": str(tmp_path / "absent")}
    done = subprocess.run([START_WORKERS, *flags], env=env, capture_output=True, text=True)
    assert done.returncode
    assert cause in done.stderr
