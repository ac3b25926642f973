"""Without prices, a token costs in proportion to the size of its model, where that is known."""

import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from idpr.pools.headers import Header
from idpr.pools.model_sizes import parameter_count, stage_sizes
from idpr.records import Attempt, Price
from idpr.reports.controller import make_report
from idpr.training.usage import prices_of
from tests.synthetic import fingerprints, quick_fit, synthetic_pool

SIZES = {"fast": 100, "slow": 500}
ALIKE = [[1, 0.2, 0], [1, 0.2, 0]]


def model(folder, name="layer.weight", **config):
    """Its 26 weights are in two files, and again under a name that transformers does not load."""
    save_file({name: np.zeros((4, 5))}, folder / "model-00001-of-00002.safetensors")
    save_file({"norm.weight": np.zeros(6)}, folder / "model-00002-of-00002.safetensors")
    save_file({"all": np.zeros(26)}, folder / "consolidated.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.mark.parametrize(
    ("known", "prices"),
    [
        ({"parameters": SIZES}, [[0.2, 0.04, 0], [1, 0.2, 0]]),
        ({"parameters": {"fast": 500, "slow": 500}}, ALIKE),
        ({"parameters": {"fast": 100}}, ALIKE),
        ({"parameters": {"slow": 500}}, ALIKE),
        ({}, ALIKE),
        ({"parameters": SIZES, "prices": {"slow": Price(output=3)}}, [[0, 0, 0], [3, 0, 0]]),
    ],
)
def test_sizes_count_only_where_all_are_known_and_no_price_is_set(known, prices):
    header = Header(fingerprints=fingerprints(), objective={}, **known)
    np.testing.assert_allclose(prices_of(header), prices)


@pytest.mark.parametrize(
    ("kind", "count"),
    [({}, 26), ({"name": "mlp.experts.0.weight"}, None), ({"quantization_config": {}}, None)],
)
def test_only_plain_weights_are_counted(tmp_path, kind, count):
    assert parameter_count(str(tmp_path)) is None
    assert parameter_count(model(tmp_path, **kind)) == count


def test_a_server_has_no_size_even_if_its_model_is_here(tmp_path):
    fast, slow = (replace(each, model=model(tmp_path)) for each in fingerprints())
    assert stage_sizes([replace(fast, engine="embedded"), slow]) == {"fast": 26}


def test_a_small_models_long_drafts_pay_and_the_report_says_how_that_was_counted():
    pool, outcomes = synthetic_pool(size=1000), []
    for outcome in pool.outcomes:
        draft = Attempt(replace(outcome.stages["fast"].reply, tokens=500))
        outcomes.append(replace(outcome, stages=outcome.stages | {"fast": draft}))
    unsized = replace(pool, outcomes=outcomes)
    sized = replace(unsized, header=replace(pool.header, parameters=SIZES))
    before, after = (make_report(*quick_fit(each)) for each in (unsized, sized))
    assert before.methods["policy"].slow_rate == 1
    assert after.methods["policy"].slow_rate < 0.7
    assert not any("size of its model" in note for note in before.notes)
    assert any("size of its model (fast 0.2, slow 1)" in note for note in after.notes)
