"""The deployment files and their docs agree with the service, and with one another."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from idpr.gateway.controllers import controller_folder
from idpr.gateway.metrics import Metrics
from idpr.gateway.usage import Prices
from idpr.profiles import load_profile, shipped_profiles
from idpr.settings import Settings
from idpr.stages.stage_list import StageList
from tests.deploy.shipped import DEPLOY, ROOT, WORKERS, alerts, manifests, pods, read, seconds

COMPOSE, PODS = read("docker-compose.yml")["services"], pods()
NOT_DEPLOYED = ("tiny", "reasoner")  # embedded, and run by no deployment file
OPERATIONS = ROOT / "docs/operations.md"


def lineup_of(name):
    workers = load_profile(name).workers
    urls = {f"{each}_url": "http://127.0.0.1:1" for each in workers if not workers[each].model}
    profile = Settings(profile=name, **urls).stages()
    return StageList(profile, dict.fromkeys(profile.workers))


def time_after_sigterm(pod):
    pause = pod["containers"][0].get("lifecycle", {}).get("preStop", {}).get("sleep", {})
    return pod["terminationGracePeriodSeconds"] - pause.get("seconds", 0)


@pytest.mark.parametrize("profile", [n for n in shipped_profiles() if n not in NOT_DEPLOYED])
def test_nothing_gives_up_on_a_request_before_the_gateway_does(profile):
    (route,) = manifests("HTTPRoute")["gateway"]["spec"]["rules"]
    times = {
        "proxy": seconds(route["timeouts"]["request"]),
        "alert": seconds(alerts()["IdprInstanceUnreachable"]["for"]),
        **{name: seconds(COMPOSE[name]["stop_grace_period"]) for name in ("gateway", "cpu")},
        **{f"{name} pod": time_after_sigterm(PODS[name]) for name in ("gateway", "owner")},
    }
    assert min(times.values()) > lineup_of(profile).deadline, times


@pytest.mark.parametrize("profile", [name for name in shipped_profiles() if "paper" in name])
def test_each_worker_holds_and_outlasts_its_stages(profile):
    stage_list = lineup_of(profile)
    for stage in stage_list.all:
        name = stage.spec.worker
        config = read(f"deploy/vllm/{name}.yaml")
        assert config["model"] == stage_list.profile.workers[name].model
        assert config["max-model-len"] > stage.spec.decoding.max_tokens
        grace = min(seconds(COMPOSE[name]["stop_grace_period"]), time_after_sigterm(PODS[name]))
        assert grace > config["shutdown-timeout"] > stage.longest


@pytest.mark.parametrize("name", ["gateway", *WORKERS])
def test_a_pod_leaves_its_service_before_it_stops_taking_requests(name):
    assert time_after_sigterm(PODS[name]) < PODS[name]["terminationGracePeriodSeconds"]


def test_every_variable_is_one_that_the_service_reads():
    names = [each.name for each in fields(Settings)] + [
        f"{each}_key" for each in ("api", "admin", *WORKERS)
    ]
    files = [ROOT / "Dockerfile", *ROOT.glob("docker-compose*"), *DEPLOY.rglob("*.yaml")]
    used = {name for file in files for name in re.findall(r"IDPR_[A-Z_]+", file.read_text())}
    assert used <= {f"IDPR_{name.upper()}" for name in names}


def test_compose_fits_the_controller_where_the_gateway_looks():
    assert "IDPR_DATA_DIR=/data " in (ROOT / "Dockerfile").read_text()
    settings = Settings(profile="paper", data_dir=Path("/data"))
    folder = controller_folder(settings, settings.stages())
    assert COMPOSE["fit"]["entrypoint"][-2:] == ["--controller", str(folder)]
    assert f"controller:{folder}" in COMPOSE["fit"]["volumes"]
    assert f"controller:{folder}:ro" in COMPOSE["gateway"]["volumes"]


@pytest.mark.parametrize("name", [*WORKERS, "hybrid"])
def test_every_worker_takes_tools(name):
    config = read(f"deploy/vllm/{name}.yaml")
    assert (config["enable-auto-tool-choice"], config["tool-call-parser"]) == (True, "hermes")


def test_whoever_reads_a_controller_owns_its_files():
    user, _ = re.findall(r"^USER (\d+):(\d+)", (ROOT / "Dockerfile").read_text(), re.M)[0]
    assert f"COPY --chown={user}:" in (DEPLOY / "controller.Dockerfile").read_text()
    assert {PODS[name]["securityContext"]["runAsUser"] for name in ("gateway", "owner")} == {
        int(user)
    }
    assert not any("user" in COMPOSE[name] for name in ("gateway", "fit"))


def test_the_services_own_containers_can_write_only_to_volumes():
    for name in ("gateway", "cpu", "fit"):
        assert COMPOSE[name]["read_only"]
        assert "/tmp" in COMPOSE[name]["volumes"]
    for name in ("gateway", "owner"):
        (container,) = PODS[name]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert {each["mountPath"] for each in container["volumeMounts"]} == {"/tmp", "/data"}


def test_no_pod_is_root_or_gets_variables_from_the_names_of_services():
    for pod in PODS.values():
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["enableServiceLinks"] is False  # a Service named idpr would set IDPR_PORT


def test_workers_are_headless_and_no_service_leaves_the_cluster():
    services = {name: each["spec"] for name, each in manifests("Service").items()}
    assert all(services[name]["clusterIP"] == "None" for name in WORKERS)
    assert all("type" not in each and each["selector"]["app"] in PODS for each in services.values())
    for job in read("deploy/prometheus/kubernetes.yaml")["scrape_configs"]:
        (name,) = job["dns_sd_configs"][0]["names"]
        assert services[name]["clusterIP"] == "None"
        assert services[name]["selector"] == {"app": job["job_name"]}


def test_the_operations_page_lists_every_alert():
    assert set(re.findall(r"^\| `(Idpr\w+)`", OPERATIONS.read_text(), re.M)) == set(alerts())


def test_the_operations_page_lists_every_metric():
    settings = Settings()
    families = Metrics([], Prices(settings.stages())).registry.collect()
    names = {each.name + "_total" * (each.type == "counter") for each in families}
    listed = set(re.findall(r"`(idpr_\w+)`", OPERATIONS.read_text()))
    assert listed == {name for name in names if name.startswith("idpr_")}
