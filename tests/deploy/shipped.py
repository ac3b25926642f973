"""The deployment files as data, and the programs that check them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
WORKERS = ("fast", "slow")


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


def manifests(kind):
    files = (DEPLOY / "kubernetes").glob("*.yaml")
    documents = (each for file in files for each in yaml.safe_load_all(file.read_text()))
    return {each["metadata"]["name"]: each for each in documents if each["kind"] == kind}


def pods():
    workloads = manifests("Deployment") | manifests("StatefulSet")
    return {name: each["spec"]["template"]["spec"] for name, each in workloads.items()}


def rule_groups():
    files = read("deploy/prometheus/compose.yaml")["rule_files"]
    return [group for file in files for group in read(f"deploy/prometheus/{file}")["groups"]]


def alerts():
    return {r["alert"]: r for group in rule_groups() for r in group["rules"] if "alert" in r}


def panel_queries():
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", ())]


def scaling_queries():
    scalers = manifests("ScaledObject").values()
    return [
        trigger["metadata"]["query"] for each in scalers for trigger in each["spec"]["triggers"]
    ]


def seconds(duration):
    return int(duration[:-1]) * {"s": 1, "m": 60, "h": 3600}[duration[-1]]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
