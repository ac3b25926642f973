"""A decoder, and what a worker must know of it to chat."""

from typing import Any

from idpr.conversation import Json
from idpr.errors import WorkerError
from idpr.models.decoder import Decoder
from idpr.models.download import revision
from idpr.profiles import Engine, Precision
from idpr.workers.control_tokens import THINK_TAGS
from idpr.workers.embedded.grammar import Grammars
from idpr.workers.embedded.prompts import PromptEncoder
from idpr.workers.embedded.tool_calls import END_OF_CALL, START_OF_CALL

# The text keeps these even where the tokenizer calls them special.
SHOWN_TOKENS = THINK_TAGS | {START_OF_CALL, END_OF_CALL}


class ChatModel:
    def __init__(self, name: str, precision: Precision = "auto") -> None:
        self.decoder = decoder = Decoder(name, precision)
        if not decoder.tokenizer.chat_template:
            raise WorkerError(f"The model {name} has no chat template: choose an instruct model.")
        self.prompts = PromptEncoder(decoder.tokenizer, decoder.context)
        self.grammars = Grammars(decoder)
        self.engine = Engine(
            model=name,
            name="embedded",
            dtype=decoder.precision,
            context=decoder.context,
            revision=revision(decoder.folder),
            template=self.prompts.template_hash,
        )
        self.sampling = _sampling(decoder.generation_config)
        self.hidden_tokens = hidden_tokens(decoder.tokenizer)


def hidden_tokens(tokenizer: Any) -> set[int]:
    """The tokens that a reply's text leaves out."""
    return {
        index
        for index, token in tokenizer.added_tokens_decoder.items()
        if token.special and token.content not in SHOWN_TOKENS
    }


def _sampling(config: Any) -> Json:
    """The sampling that the model's makers chose, as fields of a request."""
    if not config.do_sample:
        return {}
    given = {name: getattr(config, name) for name in ("temperature", "top_p", "top_k", "min_p")}
    return {"temperature": 1} | {name: value for name, value in given.items() if value is not None}
