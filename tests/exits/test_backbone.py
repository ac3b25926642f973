import pytest
import torch
from transformers import AutoModel

from idpr.errors import BadInput, TooLong, WorkerError
from idpr.exits.backbone import PACKED_FAMILIES, Backbone
from idpr.exits.readouts import default_checkpoints
from tests.exits import tiny

SEQUENCES = [(5, 6), (7, 8, 9), (9, 8, 7), (10, 11, 12, 13, 14)]


def test_every_packed_family_is_tested():
    assert set(tiny.FAMILIES) > PACKED_FAMILIES


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_states_are_the_models_own_even_after_others_leave(backbone_folder, family):
    backbone = Backbone(backbone_folder(family), "float32")
    plain = AutoModel.from_pretrained(backbone_folder(family))
    plain = plain.get_encoder() if family == "t5" else plain
    inside, visited = list(SEQUENCES), []

    def visit(done, tokens, packing):
        for sequence, states in zip(inside, tokens.cpu().split(packing.lengths), strict=True):
            alone = plain(torch.tensor([sequence]), output_hidden_states=True)
            own = alone.last_hidden_state if done == tiny.DEPTH else alone.hidden_states[done]
            torch.testing.assert_close(states, own[0], atol=1e-4, rtol=1e-4)
        visited.append(done)
        going_on = [not (backbone.packs and place == 1) for place in range(len(inside))]
        inside[:] = [sequence for sequence, stays in zip(inside, going_on, strict=True) if stays]
        return going_on

    backbone.run(SEQUENCES, (0, 2, tiny.DEPTH), visit)
    assert visited == [0, 2, tiny.DEPTH]


@pytest.mark.parametrize("family", ["llama", "qwen2"])
def test_typed_control_tokens_stay_text(backbone_folder, family):
    tokenizer = Backbone(backbone_folder(family)).tokenizer
    assert len(tokenizer.encode("<think>", "Text")) > 3
    assert not {0, 1} & set(tokenizer.encode("a<|endoftext|><|im_start|>b", "Text"))


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [
        ("", BadInput, "empty"),
        (" \n", BadInput, "empty"),
        ("card \ud800", BadInput, "Unicode"),
        ("card " * 513, TooLong, "513 tokens"),
        ("x" * 10**6, TooLong, "characters"),
    ],
    ids=["empty", "blank", "surrogate", "tokens", "characters"],
)
def test_text_is_read_whole_or_refused(llama, text, error, words):
    with pytest.raises(error, match=words):
        llama.tokenizer.encode(text, "Text 1")


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_a_text_at_the_limit_runs(backbone_folder, family):
    backbone, seen = Backbone(backbone_folder(family)), []
    tokens = backbone.tokenizer.encode("card " * backbone.tokenizer.limit, "Text")
    backbone.run([tokens], [1], lambda done, states, packing: seen.append(len(states)) or [False])
    assert seen == [backbone.tokenizer.limit]


def test_a_folder_without_a_model_is_a_clear_error(tmp_path):
    with pytest.raises(WorkerError, match="cannot be loaded"):
        Backbone(str(tmp_path))


@pytest.mark.parametrize(
    ("depth", "checkpoints"), [(1, (0, 1)), (30, (0, 1, 2, 3, 4, 6, 9, 13, 20, 30))]
)
def test_checkpoints_are_dense_early(depth, checkpoints):
    assert default_checkpoints(depth) == checkpoints
