"""A draft as tokens, rendered and read back with the embedded worker's own code."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

from idpr.conversation import Message
from idpr.errors import BadInput
from idpr.models.decoder import end_tokens
from idpr.records import END_OF_THOUGHT, Reply
from idpr.training.finetune.prefix_tree import Tokens
from idpr.workers.digits import digit_places
from idpr.workers.embedded.model import hidden_tokens
from idpr.workers.embedded.options import CallerOptions
from idpr.workers.embedded.prompts import EncodedPrompt, PromptEncoder
from idpr.workers.embedded.template import ChatTemplate
from idpr.workers.embedded.text import ReplyText
from idpr.workers.protocol import Request

LONGEST_SEQUENCE = 8192  # tokens; a mask grows with its square
_TEMPLATE_FIELDS = ("reasoning_effort", "chat_template_kwargs")


class DraftCodec:
    """Turns a stage's requests and replies into one model's tokens."""

    def __init__(self, folder: Path, network: Any) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        if not self.tokenizer.chat_template:
            raise BadInput("The model to tune has no chat template: choose an instruct model.")
        self.context: int = min(network.config.max_position_embeddings, LONGEST_SEQUENCE)
        self.ends = end_tokens(self.tokenizer, network.generation_config)
        self.hidden = hidden_tokens(self.tokenizer)
        self._prompts = PromptEncoder(self.tokenizer, self.context)
        self._end_of_turn = self._find_end_of_turn()

    def prompt(self, request: Request) -> EncodedPrompt:
        fields = {name: request.fields[name] for name in _TEMPLATE_FIELDS if name in request.fields}
        return self._prompts.encode(request, CallerOptions.of(replace(request, fields=fields), {}))

    def reply_tokens(self, request: Request, prompt: EncodedPrompt, text: str) -> Tokens:
        """Give the tokens with which the model would write `text` after the prefill, and end."""
        tokens = self.prompt(replace(request, prefill=request.prefill + text)).tokens
        if tokens[: len(prompt.tokens)] == prompt.tokens:
            return [*tokens[len(prompt.tokens) :], self._end_of_turn]
        # One token would span the prompt's end and the reply's start, which no engine can write.
        if prompt.implied:
            text = f"{END_OF_THOUGHT}\n\n{text}"
        return [*self.tokenizer.encode(text, add_special_tokens=False), self._end_of_turn]

    def _find_end_of_turn(self) -> int:
        mark = "The end of a reply"
        turns = [Message("user", "Hi"), Message("assistant", mark), Message("user", "Bye")]
        following = ChatTemplate(self.tokenizer).render(turns).partition(mark)[2]
        tokens = self.tokenizer.encode(following, add_special_tokens=False)
        return int(next((each for each in tokens if each in self.ends), min(self.ends)))


class DraftInProgress:
    """Takes tokens until the stage's stops or its limit end the draft."""

    def __init__(
        self, codec: DraftCodec, request: Request, prompt: EncodedPrompt, uncapped_tokens: int
    ) -> None:
        self.prompt = prompt.tokens
        self.tokens: Tokens = []
        self._pieces: list[str] = []  # the text of each
        self.reply: Reply | None = None  # once it has ended
        decoding = request.decoding
        limit = decoding.max_tokens if decoding else uncapped_tokens
        self._limit = min(limit, codec.context - len(prompt.tokens))
        self._codec = codec
        self._decoder = DecodeStream(skip_special_tokens=False)
        has_tools = bool(request.tools) and request.tool_choice != "none"
        self._filter = ReplyText(prompt.turn, decoding.stop if decoding else (), (), has_tools)
        self._text = request.prefill + prompt.implied

    def add(self, token: int) -> None:
        self.tokens.append(token)
        piece = ""
        if token not in self._codec.hidden:
            piece = self._decoder.step(self._codec.tokenizer.backend_tokenizer, token) or ""
            self._text += self._filter.feed(piece)
        self._pieces.append(piece)
        ended = token in self._codec.ends or self._filter.stopped
        if ended or len(self.tokens) >= self._limit:
            self.reply = Reply(
                text=self._text + self._filter.flush(complete=ended),
                finish_reason="stop" if ended else "length",
                tokens=len(self.tokens),
                tool_calls=self._filter.calls,
                digit_tokens=digit_places(self._pieces),
            )
