"""The chain beside `generate`, step by step for one text at a time: python benchmarks/chain_speed.py DATA."""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from stancekit import LLM, StanceDetector
from stancekit.corpus import read_stance_labels
from stancekit.llm import Asker
from stancekit.llm.chat import Reply, Request
from stancekit.llm.local import LocalChat


class Listener(LocalChat):
    """Notes each request and the length of its reply."""

    heard: list[tuple[Request, Reply]]

    def ask(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Answer as usual."""
        for number, reply in super().ask(requests):
            self.heard.append((requests[number], reply))
            yield number, reply


def main() -> None:
    """Have `generate` read the same prompts and write as many tokens, in the same precision."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--rows", type=int, default=16)
    parser.add_argument("--generate-rows", type=int, default=2, help="how many of them the slow way is timed on")
    arguments = parser.parse_args()
    tweets = (
        read_stance_labels(arguments.data / "semeval2016/trialdata-all-annotations.txt").sample(arguments.rows).examples
    )
    chat = Listener(LLM(arguments.llm), "auto")
    chat.heard, _ = [], chat.vocabulary
    start = time.perf_counter()
    StanceDetector.load(llm=Asker(chat, cache=False)).predict_examples(tweets)
    ours = (time.perf_counter() - start) / len(tweets)

    import torch

    plain = LocalChat(LLM(arguments.llm), "auto", to_train=True)  # as `transformers` loads it
    steps = chat.heard[:: arguments.rows // arguments.generate_rows]
    plain.model.generate(torch.tensor([[1, 2]], device=plain.device), max_new_tokens=2)
    start = time.perf_counter()
    for request, reply in steps:
        prompt = torch.tensor([plain.encode(request.messages)], device=plain.device)
        plain.model.generate(
            prompt, min_new_tokens=reply.reply_tokens, max_new_tokens=reply.reply_tokens, do_sample=False
        )
    theirs = (time.perf_counter() - start) / len(steps) * len(chat.heard) / len(tweets)
    print(f"Chain: {ours:.1f} s a row; generate: {theirs:.1f} s; {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
