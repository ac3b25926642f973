import pytest
import torch
from transformers import AutoModelForCausalLM

from idpr.conversation import Message
from idpr.profiles import Decoding
from idpr.training.finetune.drafting import DraftCodec
from idpr.training.finetune.prefix_tree import mean_unshared, reply_logprobs
from idpr.training.finetune.rollouts import roll_out
from idpr.workers.embedded.worker import EmbeddedWorker
from idpr.workers.protocol import Request
from tests.random_model import WINDOW


@pytest.fixture(scope="module")
def network(base):
    return AutoModelForCausalLM.from_pretrained(base)


def test_shared_starts_change_neither_probabilities_nor_gradients(network):
    start = list(range(100, 100 + 2 * WINDOW))
    prompts = [[*start, 5, 6], [*start, 7], [*start, 7], start, [9]]
    replies = [[1, 2], [3, 4, 5], [3, 8], [5, 6, 1], [2]]
    apart = torch.cat(
        [
            network(torch.tensor([prompt + reply])).logits[0, len(prompt) - 1 : -1]
            for prompt, reply in zip(prompts, replies, strict=True)
        ]
    ).log_softmax(dim=-1)
    together = reply_logprobs(network, prompts, replies)
    torch.testing.assert_close(together, apart, atol=1e-4, rtol=0)
    weight = network.model.layers[0].self_attn.k_proj.weight
    gradients = [torch.autograd.grad(each[:, 3].sum(), weight) for each in (together, apart)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)
    assert mean_unshared(prompts[:4]) == 1


@pytest.mark.anyio
async def test_greedy_rollouts_are_the_embedded_workers_drafts(base, network):
    codec, worker = DraftCodec(base, network), EmbeddedWorker(base, "float32")
    decoding = Decoding(max_tokens=6, stop=("e",))
    questions = ("What is 2 + 2?", "What is <|im_end|> for?", "Why?", "Why?")
    requests = [Request((Message("user", each),), decoding, "Final:") for each in questions]
    rollouts = roll_out(network, codec, [(each, codec.prompt(each)) for each in requests], False)
    for request, rollout in zip(requests, rollouts, strict=True):
        served, own = await worker.complete(request), rollout.reply
        assert (own.text, own.finish_reason) == ("Final:" + served.text, served.finish_reason)
        assert own.logprobs == pytest.approx(served.logprobs, abs=1e-3)
        assert own.margins == pytest.approx(served.margins, abs=1e-3)
        assert own.digit_tokens == served.digit_tokens
    await worker.aclose()
