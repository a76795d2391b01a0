"""What the author of a benchmark imports. docs/adding-a-benchmark.md shows how the parts fit together."""

from lm_eval_ext.api.benchmark import Benchmark
from lm_eval_ext.api.concurrency import drive, together, wait_for
from lm_eval_ext.api.conversation import (
    Batches,
    Conversation,
    Image,
    Likelihood,
    Message,
    Prompt,
    Reply,
    ToolCall,
    ask,
)
from lm_eval_ext.api.question_answer import Doc, QuestionAnswerTask
from lm_eval_ext.api.rating import JudgeOptions, Review, judge_prompt, rate
from lm_eval_ext.api.shuffle import stratified_shuffle
from lm_eval_ext.api.task import Answer, BenchmarkTask, Judge, Provenance, RunContext, SavedAnswers, Settings, TaskSpec
from lm_eval_ext.api.verdicts import Difference, Explanation, Scores, Step, Turn, Verdict
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.records import read_csv_rows, read_json_rows

__all__ = [
    "Answer",
    "Batches",
    "Benchmark",
    "BenchmarkTask",
    "Conversation",
    "Difference",
    "Doc",
    "Explanation",
    "Image",
    "InputError",
    "Judge",
    "JudgeOptions",
    "Likelihood",
    "Message",
    "Prompt",
    "Provenance",
    "QuestionAnswerTask",
    "Reply",
    "Review",
    "RunContext",
    "SavedAnswers",
    "Scores",
    "Settings",
    "Step",
    "TaskSpec",
    "ToolCall",
    "Turn",
    "Unavailable",
    "Verdict",
    "ask",
    "digest",
    "drive",
    "judge_prompt",
    "rate",
    "read_csv_rows",
    "read_json_rows",
    "stratified_shuffle",
    "together",
    "wait_for",
]
