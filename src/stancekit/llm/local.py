"""A chat model in this process, through `transformers`."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import llguidance.hf
import torch
from jinja2 import TemplateError
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from stancekit.errors import InputError, ModelError, require_extra
from stancekit.llm.chat import CUT_OFF, LLM, OVERFLOW, Message, Reply, Request, without_system
from stancekit.llm.decoding import Decoder
from stancekit.llm.forms import rate, without_thinking
from stancekit.llm.generation import Generation
from stancekit.models.backbone import pin_backbone
from stancekit.models.folder import ModelFolder, WriterManifest
from stancekit.models.lora import adapt, unadapted
from stancekit.models.pytorch import has_bf16
from stancekit.models.runtime import Device, choose_device
from stancekit.models.stepwise import speed_up
from stancekit.models.writers import DTYPES, choose_precision, load_trained, pretrained


class LocalChat:
    """Decodes greedily, in batches, within each request's form. The weights load when a reply is first needed."""

    def __init__(
        self, llm: LLM, device: Device, tuned: ModelFolder[WriterManifest] | None = None, *, to_train: bool = False
    ) -> None:
        self._llm, self._tuned, self._to_train, self.device = llm, tuned, to_train, choose_device(device)
        if llm.several_gpus and self.device != "cuda":
            raise InputError("--several-gpus needs CUDA GPUs, and this run has none. Leave it out.")
        if llm.load_4bit:
            require_extra("4bit", "Loading in 4 bits", "bitsandbytes")
        self.backbone = tuned.manifest.backbone if tuned else pin_backbone(llm.name)
        self.tokenizer = pretrained(AutoTokenizer, self.backbone)
        if not self.tokenizer.chat_template:
            raise ModelError(f"{llm.name} has no chat template. Name an instruction-tuned model.")
        self.precision = choose_precision(llm.precision, self.device)
        self.batch = 128 if self.device == "cuda" else 32
        self.description: dict[str, Any] = {
            "llm": self.backbone.public_name,
            "revision": self.backbone.stamp,
            "llm_precision": "4-bit" if llm.load_4bit else self.precision,
            **_names(tuned),
        }
        self._decoders: dict[bool, Decoder] = {}

    @cached_property
    def model(self) -> Any:
        """The network, with the tuned folder's adapter."""
        options: dict[str, Any] = {"device_map": "auto" if self._llm.several_gpus else self.device}
        if self._llm.load_4bit:
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=DTYPES[self.precision]
            )
        model = pretrained(AutoModelForCausalLM, self.backbone, dtype=DTYPES[self.precision], **options)
        model.requires_grad_(False)
        for layer in model.modules():  # On a CPU, a 4-bit layer would repack itself for a kernel without gradients.
            if self._to_train and hasattr(layer, "support_avx512bf16_for_cpu"):
                layer.support_avx512bf16_for_cpu = False
        if (self.device, self.precision) == ("cpu", "bf16") and has_bf16("cpu") and not self._to_train:
            speed_up(model)
        if self._tuned:
            adapt(model, self._tuned.manifest.rank, scale=self._tuned.manifest.scale)
            load_trained(model, self._tuned)
        return model

    @cached_property
    def vocabulary(self) -> llguidance.LLTokenizer:
        """The tokenizer as the grammar engine knows it, with every token that ends a turn."""
        stops = self.model.generation_config.eos_token_id or []
        stops = list(dict.fromkeys([self.tokenizer.eos_token_id, *([stops] if isinstance(stops, int) else stops)]))
        size = max(len(self.tokenizer), self.model.config.get_text_config().vocab_size)
        return llguidance.hf.from_tokenizer(self.tokenizer, size, stops)

    @property
    def window(self) -> int:
        """The most tokens of a prompt and its reply."""
        config = self.model.config.get_text_config()
        return int(getattr(config, "max_position_embeddings", None) or self.tokenizer.model_max_length)

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """Return the tokens of a prompt, up to where the reply begins."""
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        try:
            prompt = self.tokenizer.apply_chat_template(list(messages), **options)
        except TemplateError:
            prompt = self.tokenizer.apply_chat_template(without_system(messages), **options)
        closing = "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else ""
        ids: list[int] = self.tokenizer.encode(prompt + closing, add_special_tokens=False)
        return ids

    def encode_reply(self, reply: str) -> list[int]:
        """Return the tokens of a reply, with the one that ends it."""
        return [*self.tokenizer.encode(reply, add_special_tokens=False), self.tokenizer.eos_token_id]

    def count(self, messages: Sequence[Message]) -> int:
        """Return the tokens of a prompt."""
        return len(self.encode(messages))

    def forget(self) -> None:
        """Free what was computed for earlier prompts."""
        self._decoders.clear()

    def adopt(self, tuned: ModelFolder[WriterManifest]) -> None:
        """Become the folder in which the adapter that was just trained on this model is saved."""
        load_trained(self.model, tuned)
        self._tuned = tuned
        self.description |= _names(tuned)
        self.forget()

    def ask(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's number and reply, a batch at a time."""
        waiting: dict[bool, dict[Generation, int]] = {}
        for number, request in enumerate(requests):
            prompt = self.encode(request.messages)
            if len(prompt) >= self.window:
                yield number, Reply(error=OVERFLOW.format(sizes=f" ({len(prompt):,} tokens of {self.window:,})"))
            else:
                limit = min(request.max_tokens, self.window - len(prompt))
                generation = Generation(self.vocabulary, prompt, limit, request)
                waiting.setdefault(request.tuned or not self._tuned, {})[generation] = number
        for tuned, numbers in waiting.items():
            decoder = self._decoders[tuned] = self._decoders.get(tuned) or Decoder(self.model, self.batch)
            self.batch = decoder.rows
            for batch in decoder.batches(list(numbers)):
                with torch.inference_mode(), nullcontext() if tuned else unadapted(self.model):
                    decoder.run(batch)
                yield from ((numbers[generation], _reply(generation)) for generation in batch)


def _names(tuned: ModelFolder[WriterManifest] | None) -> dict[str, str]:
    return {"model": tuned.path.resolve().name, "fingerprint": tuned.fingerprint} if tuned else {}


def _reply(generation: Generation) -> Reply:
    return Reply(
        without_thinking(generation.text),
        rate(generation.request, generation.rated_tokens()),
        len(generation.prompt),
        len(generation.written),
        None if generation.complete else CUT_OFF.format(limit=generation.limit),
    )
