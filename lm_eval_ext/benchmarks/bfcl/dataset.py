"""The `dataset_kwargs` of a BFCL task file, and the names of upstream's files that follow from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from lm_eval_ext import catalog

Kind = Literal[
    "simple",
    "multiple",
    "parallel",
    "irrelevance",
    "relevance",
    "multi_turn",
    "memory",
    "web_search",
    "format_sensitivity",
    "v1",
]
Language = Literal["python", "java", "javascript"]
Mode = Literal["prompt", "fc", "structured"]
ToolClass = Literal["MemoryAPI_kv", "MemoryAPI_vector", "MemoryAPI_rec_sum", "WebSearchAPI"]

V1_FILE = "gorilla_openfunctions_v1_test_simple.json"


@dataclass(frozen=True)
class BfclDataset:
    """Says which of BFCL's categories a task asks, and how the model is given the functions."""

    # Upstream's name of the category, which is part of its file names and item ids.
    category: str
    # The kind selects the class that runs and scores the task, and the rule by which calls are checked.
    kind: Kind
    # `prompt` describes the functions in the system prompt, `fc` passes them as tools, and `structured` adds a
    # grammar to `prompt`.
    mode: Mode = "prompt"
    language: Language = "python"
    # Upstream keeps the category's results and scores in this folder, below the folder of a model.
    result_folder: str = ""
    # The digest of the official questions and answers. Other data is marked as custom in the table.
    official_digest: str = ""
    # For memory and web search, upstream's name of the class whose methods the model calls.
    tool_class: ToolClass | None = None
    # For multi-turn, whether the simulators pad their results with long records.
    long_context: bool = False
    # For web search, whether a search result includes a snippet of the page.
    show_snippets: bool = True

    @property
    def edition(self) -> str:
        return "v1" if self.kind == "v1" else "v4"

    @property
    def data_file(self) -> str:
        """The file of questions. All memory categories share one, and so do those of web search."""
        shared = self.kind in ("memory", "web_search")
        return V1_FILE if self.kind == "v1" else f"BFCL_v4_{self.kind if shared else self.category}.json"

    @property
    def result_file(self) -> str:
        return V1_FILE.replace(".json", "_result.json") if self.kind == "v1" else f"BFCL_v4_{self.category}_result.json"

    @property
    def score_file(self) -> str:
        return "simple_score.json" if self.kind == "v1" else f"BFCL_v4_{self.category}_score.json"

    @property
    def is_dialogue(self) -> bool:
        return self.kind in ("multi_turn", "memory", "web_search")


@cache
def prompt_mode_tasks() -> Mapping[str, catalog.TaskDefinition]:
    """Returns the prompt-mode task of each category, by the category's name. This reads all of BFCL's task files."""
    tasks = catalog.tasks_of("bfcl").values()
    return {task.dataset.category: task for task in tasks if task.dataset.mode == "prompt"}
