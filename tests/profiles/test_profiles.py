from dataclasses import replace
from datetime import datetime

import pytest

from idpr.errors import BadInput
from idpr.gateway.controllers import controller_folder
from idpr.pools.store import read_outcomes
from idpr.profiles import (
    Engine,
    Fingerprint,
    differences,
    load_profile,
    same_stages,
    shipped_profiles,
    template_hash,
)
from idpr.settings import Settings
from idpr.storage.controllers import load_controller
from tests.harness import PROFILE


def fingerprints(profile):
    engines = {name: Engine(w.model, "embedded", "int8", 1) for name, w in profile.workers.items()}
    return [Fingerprint.of(stage, engines[stage.worker]) for stage in profile.stages]


@pytest.mark.parametrize(
    "name", ["reasoner", "local", "tiny", "paper", "paper-steps", "paper-worked"]
)
def test_shipped_profile_drafts_greedily_and_can_repair(name):
    profile = load_profile(name)
    assert {stage.decoding.temperature for stage in profile.drafts} == {0}
    assert profile.slow.repair


@pytest.mark.parametrize("name", ["reasoner", "local", "tiny"])
def test_shipped_controller_and_outcomes_belong_to_their_profile(name):
    profile = load_profile(name)
    folder = controller_folder(Settings(profile=name), profile)
    assert not differences(load_controller(folder).fingerprints, fingerprints(profile))
    [recorded] = {header.fingerprints for header, _ in read_outcomes(folder)}
    assert same_stages(recorded, fingerprints(profile))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_tokens = 8", "max_token = 8", "stages.0.decoding.max_tokens: Field required"),
        ('name = "slow"', 'name = "fast"', "same name"),
        ('system = "Be brief."', 'user = "Solve it"', "must hold {question}"),
        ('markers = ["Wait"], ', "", "markers, an interval"),
        ("[workers.fast]", "[workers.api]\n[workers.fast]", "no worker may be called api"),
        ("[workers.fast]", '[workers.fast]\nengine = "tgi"', "'vllm', 'llama.cpp'"),
        ("[workers.fast]", "[workers.fast]\nprice = { output = nan }", "price.output"),
        ('worker = "fast"', 'worker = "fast"\nfields = { model = "x" }', "cannot set model"),
        ('worker = "fast"', 'worker = "fast"\nfields = { day = 2027-01-04 }', "JSON value"),
        ('worker = "fast"', 'worker = "fast"\nreasoning_effort = 3', "must be a word"),
        ("[workers.fast]", "[workers.fast", "cannot be read as TOML"),
    ],
)
def test_bad_profile_names_its_fault(tmp_path, old, new, cause):
    (path := tmp_path / "mine.toml").write_text(
        PROFILE.format(limits="", middle="", slow="").replace(old, new)
    )
    with pytest.raises(BadInput) as refusal:
        load_profile(str(path))
    assert cause in str(refusal.value)


def test_difference_is_named():
    fast, slow = fingerprints(load_profile("paper"))
    assert differences([fast, slow], [fast, replace(slow, decoding="{}", dtype="x")]) == [
        f"the slow stage's decoding was {slow.decoding} and is now {{}}"
    ]


@pytest.mark.parametrize("part", ["template", "revision"])
def test_new_template_or_weights_void_a_recording_only_where_both_are_known(part):
    [unknown, _] = fingerprints(load_profile("paper"))
    old, new = (replace(unknown, **{part: value}) for value in "ab")
    assert same_stages([unknown], [new])
    assert same_stages([old], [unknown])
    assert not same_stages([old], [new])
    assert not differences([old], [new])  # the controller still routes


@pytest.mark.parametrize(
    "change",
    [{"starts_in_thought": True}, {"template": {"enable_thinking": False}}, {"fields": {"a": 1}}],
)
def test_stage_that_asks_in_another_way_is_another_stage(change):
    stage, engine = load_profile("paper").slow, Engine("m", "vllm", "unknown", 1)
    old, new = (Fingerprint.of(each, engine) for each in (stage, stage.model_copy(update=change)))
    assert len(differences([old], [new])) == 1


@pytest.mark.parametrize(
    "form", ["%d %B %Y", "%d %b %Y", "%Y-%m-%d %H:%M:%S", "%A, %B %d, %Y", "%m/%d/%Y %I:%M %p"]
)
def test_template_hash_ignores_the_date_and_nothing_else(form):
    one, other = (datetime(*day).strftime(form) for day in [(2026, 1, 4, 9), (2027, 11, 30, 21)])
    assert template_hash(f"Today: {one}\nHi") == template_hash(f"Today: {other}\nHi")
    assert template_hash(f"Today: {one}\nHi") != template_hash(f"Today: {one}\nHi\n")


@pytest.mark.parametrize("name", shipped_profiles())
def test_shipped_profile_limits_the_loss(name):
    assert load_profile(name).objective.max_loss == 0.02
