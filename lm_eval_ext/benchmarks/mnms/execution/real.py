"""The real 33 tools."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from lm_eval_ext.benchmarks.mnms.execution.backend import ToolResult
from lm_eval_ext.benchmarks.mnms.execution.models import API_PREFIX, MAX_NEW_TOKENS, ToolModels
from lm_eval_ext.benchmarks.mnms.execution.operations import OPERATIONS
from lm_eval_ext.benchmarks.mnms.execution.outages import Outage
from lm_eval_ext.benchmarks.mnms.execution.queries import QUERIES, chat
from lm_eval_ext.benchmarks.mnms.options import MnmsOptions
from lm_eval_ext.errors import InputError, require
from lm_eval_ext.sources.files import read_text
from lm_eval_ext.sources.source import cache_folder


class RealTools:
    def __init__(self, models: Mapping[str, str], endpoints: Mapping[str, str], device: str | None = None) -> None:
        from lm_eval_ext.benchmarks.mnms.execution.services import Services

        require("augly", "tools", "Running the real tools of m&ms")
        self.models = ToolModels(models, device)
        self.services = Services(endpoints, cache_folder() / "mnms-replies-1")

    def image(self, name: str, path: Path | None) -> Image.Image:
        try:
            with Image.open(_present(path)) as file:
                return file.convert("RGB")
        except Image.UnidentifiedImageError:
            raise ValueError(f"{name} is not an image") from None

    def document(self, name: str, path: Path | None) -> str:
        return read_text(_present(path))

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        if tool in OPERATIONS:
            return OPERATIONS[tool](**arguments)
        if tool in QUERIES:
            return self.services.ask(QUERIES[tool](**arguments))
        if (model := self.models.ids[tool]).startswith(API_PREFIX):
            return self.services.ask(chat(model.removeprefix(API_PREFIX), arguments["text"], MAX_NEW_TOKENS))
        if "audio" in arguments:
            _present(arguments["audio"])
        return self.models.call(tool, arguments)


def load_real_tools(options: MnmsOptions) -> RealTools | None:
    """Returns the real tools, or None if the options ask for simulated ones."""
    if options.tools == "real":
        return RealTools(options.tool_models, options.endpoints, options.tool_device)
    if options.tool_models or options.endpoints or options.tool_device:
        raise InputError("Models, endpoints and a device are for real tools. Set `tools` to real, or leave them out.")
    return None


def _present(path: Path | None) -> Path:
    if path is None:
        raise Outage("a file of the task is not in the media folder")
    return path
