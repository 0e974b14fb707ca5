"""One chat layer over two back ends: a model in this process, and any OpenAI-compatible server."""

from stancekit.llm.asking import Asker, Usage, clear_cache
from stancekit.llm.chat import LLM
from stancekit.llm.wording import Prompts

__all__ = ["LLM", "Asker", "Prompts", "Usage", "clear_cache"]
