"""What the author of a benchmark imports. docs/adding-a-benchmark.md shows how the parts fit together."""

from lm_eval_ext.api.benchmark import (
    Answer,
    Benchmark,
    BenchmarkTask,
    Item,
    Judge,
    Provenance,
    RunContext,
    stratified_shuffle,
)
from lm_eval_ext.api.conversation import (
    Conversation,
    Image,
    Likelihood,
    Message,
    Prompt,
    Reply,
    ToolCall,
    Waves,
    ask,
    drive,
    together,
)
from lm_eval_ext.api.verdicts import Scores, Verdict

__all__ = [
    "Answer",
    "Benchmark",
    "BenchmarkTask",
    "Conversation",
    "Image",
    "Item",
    "Judge",
    "Likelihood",
    "Message",
    "Prompt",
    "Provenance",
    "Reply",
    "RunContext",
    "Scores",
    "ToolCall",
    "Verdict",
    "Waves",
    "ask",
    "drive",
    "stratified_shuffle",
    "together",
]
