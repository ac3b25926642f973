"""`idpr tune` on a random model, which can learn that every answer is 7."""

import asyncio
import json
import random
import shlex
import shutil
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import huggingface_hub.utils._telemetry as telemetry
import pytest
from transformers import AutoModelForCausalLM

from idpr.cli import command, tuning
from idpr.conversation import Message
from idpr.errors import BadInput
from idpr.models import int8
from idpr.models.download import revision
from idpr.models.tuning_record import read_tuning
from idpr.pools.model_sizes import parameter_count
from idpr.pools.store import read_pool, write_pool
from idpr.pools.tuned import TUNED, TunedProblems
from idpr.profiles import Engine, Fingerprint, load_profile
from idpr.records import Attempt, Reply
from idpr.settings import ProfileSettings
from idpr.stages.stage_list import StageList
from idpr.training.finetune import trainers
from idpr.training.finetune.drafting import DraftCodec
from idpr.training.finetune.prefix_tree import reply_logprobs
from idpr.workers.protocol import Request
from tests.commands import idpr
from tests.scripted_server import ScriptedServer
from tests.synthetic import KINDS, PLACES, THINGS, answer, synthetic_pool

PROFILE = """
[workers.slow]
model = "org/slow"
[[stages]]
name = "fast"
worker = "slow"
prompt = { prefill = "Final:" }
decoding = { max_tokens = 4, stop = ["\\n"] }
[[stages]]
name = "slow"
worker = "slow"
"""
QUICK = ("--epochs", 0.1)


def tune(*arguments):
    command()(["tune", *map(str, arguments)], standalone_mode=False)


def adapter(folder):
    return (folder / "adapter" / "adapter_model.safetensors").read_bytes()


def made_up_pool(folder, base, size=60, answers="78", **header):
    """Its right answers are these in turn, whatever the question."""
    engine = Engine(base, "embedded", "", 0)
    prints = [Fingerprint.of(each, engine) for each in load_profile("paper").stages]
    pool, problems, outcomes = synthetic_pool(prints, size), [], []
    for outcome, gold in zip(pool.outcomes, cycle(answers)):
        problems.append(replace(pool.problems[outcome.id], gold=gold))
        stages = {"fast": Attempt(answer(0)), "slow": Attempt(answer(gold))}
        outcomes.append(replace(outcome, stages=stages))
    write_pool(folder, replace(pool.header, **header), problems, outcomes)
    return folder


def chance_of_seven(folder):
    network = AutoModelForCausalLM.from_pretrained(folder)
    codec = DraftCodec(folder, network)
    request = Request((Message("user", "Ana has 3 red pens. How many?"),), None, "Final: 7")
    *prompt, seven = codec.prompt(request).tokens
    return reply_logprobs(network, [prompt], [[seven]])[0, seven].exp().item()


@pytest.fixture
def profile(tmp_path):
    (path := tmp_path / "shared.toml").write_text(PROFILE)
    return path


@pytest.fixture
def pool(base, tmp_path):
    return made_up_pool(tmp_path / "pool", base)


@pytest.mark.anyio
async def test_tuned_drafts_are_recorded_again_and_never_fitted_on_their_lessons(
    base, profile, tmp_path, capsys
):
    rng, pool, out = random.Random(0), tmp_path / "pool", tmp_path / "tuned"
    questions = {
        f"Bo hides 7 {rng.choice(KINDS)} {rng.choice(THINGS)} in a {rng.choice(PLACES)}. How many?"
        for _ in range(90)
    }
    rows = [json.dumps({"question": each, "answer": 7}) for each in sorted(questions)]
    (file := tmp_path / "sevens.jsonl").write_text("\n".join(rows))

    def script(question, prefill):
        return "So it is.\nFinal: 7" if not prefill else " 7" if len(question) % 2 else " 8"

    async with ScriptedServer("org/slow", script=script) as server:
        flags = ("--profile", profile, "--slow-url", server.url)
        assert (await idpr("collect", file, "--out", pool, *flags))[0] == 0
        before = read_pool(pool)
        training = ("--fast-model", base, "--epochs", 12, "--learning-rate", 0.005)
        await asyncio.to_thread(tune, pool, "--out", out, *flags, *training)
        printed = capsys.readouterr().out
        assert f"vllm serve {out}" in printed
        line = next(each for each in printed.splitlines() if "idpr collect" in each)
        server.requests.clear()
        status, _, errors = await idpr(*shlex.split(line.replace("--fast-url FAST_URL", ""))[1:])
        assert (status, server.requests) == (0, []), errors

    after = read_pool(pool)
    draft = after.header.fingerprints[0]
    assert (draft.revision, draft.dtype == "int8") == (revision(out), int8.available())
    assert after.header.parameters == {"fast": parameter_count(base)}  # the slow one is remote
    assert {each.stages["fast"].reply.text for each in after.outcomes} == {"Final: 7"}
    traces = [[e.stages.get("slow") for e in each.outcomes] for each in (before, after)]
    assert None in traces[0]  # the pool is thinned
    assert traces[0] == traces[1]
    assert after.tuned == TunedProblems.read(out).keys != frozenset()


def test_an_interrupted_tuning_resumes_to_the_same_weights(
    pool, profile, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(trainers, "CHECKPOINT_EVERY", 0)
    arguments = (pool, "--profile", profile, "--method", "grpo", "--epochs", 1, "--out")
    tune(*arguments, tmp_path / "whole")
    assert "not tuned yet, so SFT comes first" in capsys.readouterr().err
    assert read_tuning(tmp_path / "whole").methods == ("sft", "grpo")

    on_step_end, out = trainers._Watcher.on_step_end, tmp_path / "resumed"
    for method in ("sft", "grpo"):

        def interrupted(self, args, state, control, method=method, **rest):
            if state.global_step == 2 and args.output_dir.endswith(method):
                raise InterruptedError
            on_step_end(self, args, state, control, **rest)

        with monkeypatch.context() as patch:
            patch.setattr(trainers._Watcher, "on_step_end", interrupted)
            with pytest.raises(Exception, match="resume"):
                tune(*arguments, out)
        (out / "unfinished" / method / "checkpoint-2").mkdir()  # as if killed while saving
    with pytest.raises(BadInput, match="unfinished tuning of another"):
        tune(*arguments, out, "--seed", 1)
    tune(*arguments, out)
    assert capsys.readouterr().err.count("Resuming after step 1 of") == 2
    assert adapter(out) == adapter(tmp_path / "whole")
    assert not (out / "unfinished").exists()
    assert revision(out) != revision(tmp_path / "whole")  # even with equal weights


def test_grpo_goes_on_from_a_tuned_folder_which_is_never_overwritten(
    base, pool, profile, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr(telemetry, "_start_telemetry_thread", pytest.fail)
    sft, grpo = tmp_path / "sft", tmp_path / "grpo"
    teaching = (pool, "--out", sft, "--profile", profile, "--epochs", 15, "--learning-rate", 0.005)
    tune(*teaching)
    first = revision(sft)
    tune(*teaching)
    with pytest.raises(BadInput, match=f"never overwritten.*--fast-model {sft}"):
        tune(pool, "--out", sft, "--method", "grpo")
    assert revision(sft) == first

    other = made_up_pool(tmp_path / "other", base, size=50, answers="7")
    (other / TUNED).write_text('{"keys": [1]}')
    capsys.readouterr()
    refining = ("--method", "grpo", "--epochs", 3, "--learning-rate", 0.001)
    tune(other, "--out", grpo, "--fast-model", sft, "--profile", profile, *refining)
    assert "SFT" not in capsys.readouterr().err
    assert (read_tuning(grpo).methods, read_tuning(grpo).base) == (("sft", "grpo"), base)
    assert chance_of_seven(grpo) > 1.1 * chance_of_seven(sft)
    for folder in (grpo, other):
        assert TunedProblems.read(folder).keys >= TunedProblems.read(sft).keys | {1}


@pytest.mark.anyio
async def test_a_served_folder_has_its_tunings_revision(pool, tmp_path):
    out, revisions = tmp_path / "tuned", set()
    async with ScriptedServer("/elsewhere/tuned") as server:
        for _ in range(2):
            shutil.rmtree(out, ignore_errors=True)
            await asyncio.to_thread(tune, pool, "--out", out, *QUICK)
            flags = ProfileSettings(profile="paper", fast_url=server.url, fast_model=str(out))
            stages = StageList.connect(flags.stages(), {})
            await stages.describe("fast")
            await stages.aclose()
            revisions.add(stages.fingerprints[0].revision)
    assert len(revisions - {None}) == 2


@pytest.mark.parametrize(
    ("made", "flags", "cause"),
    [
        ({"size": 10}, (), "too small to tune on"),
        ({"task": "judged"}, ("--method", "grpo"), "use --method sft"),
        ({"task": "tool_call"}, (), "0 have a known right answer for the task tool_call"),
        ({}, ("--epochs", 0), "--epochs must be a number above 0"),
        ({}, ("--learning-rate", "nan"), "--learning-rate must be a number above 0"),
    ],
)
def test_a_refusal_leaves_nothing_behind(base, tmp_path, made, flags, cause):
    pool = made_up_pool(tmp_path / "pool", base, **made)
    with pytest.raises(BadInput, match=cause):
        tune(pool, "--out", tmp_path / "out", *flags)
    assert len(list(tmp_path.rglob("*"))) == 3


def test_a_folder_with_other_files_or_an_unknown_profile_is_refused(base, pool):
    for out in (pool, Path(base)):
        with pytest.raises(BadInput, match="is not empty"):
            tune(pool, "--out", out)
    own = synthetic_pool(size=10)
    write_pool(pool, own.header, own.problems.values(), own.outcomes)
    with pytest.raises(BadInput, match="name yours with --profile"):
        tune(pool, "--out", pool / "out")


@pytest.mark.parametrize(
    ("flags", "form"),
    [((), "answers, each with its calculation"), (("--bare-answers",), "bare answers")],
)
def test_calculations_are_taught_unless_bare_answers_are_asked_for(
    base, tmp_path, capsys, flags, form
):
    pool = read_pool(made_up_pool(tmp_path / "pool", base, answers="7"))
    worked = {"slow": Attempt(Reply("3 + 4 = 7\nFinal: 7", "stop", 12))}
    outcomes = [replace(each, stages=each.stages | worked) for each in pool.outcomes]
    write_pool(tmp_path / "pool", pool.header, pool.problems.values(), outcomes)
    tune(tmp_path / "pool", "--out", tmp_path / "out", *QUICK, *flags)
    assert f"right {form}" in capsys.readouterr().err


def test_a_missing_extra_is_one_sentence(monkeypatch):
    monkeypatch.setattr(tuning, "find_spec", lambda name: None if name == "trl" else name)
    with pytest.raises(BadInput, match=r"Tuning needs trl, of the extra idpr\[tune\]"):
        tune("pool", "--out", "out")
