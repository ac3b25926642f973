import pytest

from idpr.errors import BadInput
from idpr.keys import Keys, reveal
from idpr.records import Price
from idpr.settings import Settings

URL = "http://127.0.0.1:1/v1"
THREE = """
[workers.tiny_one]
url = "http://127.0.0.1:1/v1"
price = { prompt = 1, cached = 0.5, output = 2 }
[workers.slow]
model = "org/slow"
price = { prompt = 10, cached = 1, output = 20 }
[[stages]]
name = "first"
worker = "tiny_one"
[[stages]]
name = "second"
worker = "slow"
reasoning_effort = "low"
fields = { verbosity = "low" }
[[stages]]
name = "last"
worker = "slow"
"""


def test_workers_have_free_names_and_prices_that_flags_override(tmp_path):
    (path := tmp_path / "three.toml").write_text(THREE)
    profile = Settings(profile=str(path), slow_output_price=30, slow_cached_price=0).stages()
    dear = Price(10, 0, 30)
    assert profile.prices == {"first": Price(1, 0.5, 2), "second": dear, "last": dear}
    assert profile.stages[1].fields == {"verbosity": "low", "reasoning_effort": "low"}


def test_flags_complete_a_profile():
    flags = {"fast_url": URL, "slow_url": URL, "slow_model": "org/big", "task": "choice"}
    profile = Settings(profile="pair", **flags).stages()
    assert [worker.model for worker in profile.workers.values()] == [None, "org/big"]
    assert (profile.task, profile.prices) == ("choice", {})


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"profile": "hybrid"}, "give --slow-url"),
        ({"profile": "pair", "slow_url": URL}, "give --fast-url"),
        ({"profile": "hybrid", "slow_url": URL, "fast_output_price": 1}, "no worker called fast"),
    ],
)
def test_missing_or_needless_flag_is_named(flags, cause):
    with pytest.raises(BadInput, match=cause):
        Settings(**flags).stages()


@pytest.mark.parametrize("name", ["hybrid", "reasoner"])
def test_fast_flags_move_only_the_first_stage_off_a_shared_worker(name):
    shared = Settings(profile=name, slow_url=URL).stages()
    profile = Settings(profile=name, slow_url=URL, fast_model="tuned").stages()
    first = profile.workers[profile.drafts[0].worker]
    assert (first.model, first.url) == ("tuned", None)
    assert profile.stages[1:] == shared.stages[1:]
    assert profile.workers["slow"] == shared.workers["slow"]


def test_each_worker_has_a_key_under_its_own_name(tmp_path, monkeypatch):
    (tmp_path / "key").write_text("filed\n")
    monkeypatch.setenv("IDPR_API_KEY", "app")
    monkeypatch.setenv("IDPR_FAST_KEY", "")
    monkeypatch.setenv("IDPR_SLOW_KEY", "given")
    monkeypatch.setenv("IDPR_TINY_ONE_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.delenv("IDPR_TEST_WORKER_KEY", raising=False)
    keys = Keys.load()
    assert (reveal(keys.api_key), keys.admin_key) == ("app", None)
    assert keys.workers == {"slow": "given", "tiny_one": "filed"}
