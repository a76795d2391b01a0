"""One executor for JSON and code plans. It keeps results in memory and writes nothing."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import Parameter, Signature
from typing import Any

from PIL.Image import Image

from lm_eval_ext.benchmarks.mnms.execution import sandbox
from lm_eval_ext.benchmarks.mnms.execution.backend import ToolBackend, ToolResult
from lm_eval_ext.benchmarks.mnms.execution.media import AUDIO_SUFFIXES, DOCUMENT_SUFFIXES, Media
from lm_eval_ext.benchmarks.mnms.execution.outages import Outage
from lm_eval_ext.benchmarks.mnms.execution.simulated import SimulatedTools
from lm_eval_ext.benchmarks.mnms.plans import PlanFormat
from lm_eval_ext.benchmarks.mnms.tools import FUNCTIONS, TOOLS
from lm_eval_ext.metrics.plans.limits import MAX_PLAN_CHARS, check_size
from lm_eval_ext.metrics.plans.nodes import REFERENCE, function_name

MAX_CALLS = 100
MAX_IMAGE_BYTES = 2**30
SIGNATURES = {
    name: Signature([Parameter(argument, Parameter.POSITIONAL_OR_KEYWORD) for argument in tool.arguments])
    for name, tool in TOOLS.items()
}


@dataclass(frozen=True)
class ExecutionResult:
    # The outputs by node id, up to the first error. An image is represented by its name in `images`.
    outputs: dict[str, ToolResult]
    images: dict[str, Image]
    error: Exception | None = None

    @property
    def set_aside(self) -> bool:
        return isinstance(self.error, Outage)

    @property
    def message(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"[:1000] if self.error else "success"


@dataclass
class PlanExecutor:
    """Runs the plans for one request.

    A single step sees the outputs of earlier steps, and a whole plan starts afresh.
    """

    tools: ToolBackend
    media: Media
    # During planning, a tool that is down gives its simulated output, so that the model is not blamed for the outage.
    simulate_outages: bool = False
    outages: list[str] = field(default_factory=list)
    _outputs: dict[str, ToolResult] = field(default_factory=dict)
    _images: dict[str, Image] = field(default_factory=dict)
    _calls: list[ToolResult] = field(default_factory=list)
    _attempts: int = 0
    # An error that the program's own `except` must not hide.
    _fatal: Exception | None = None

    def run(self, plan: Any, plan_format: PlanFormat) -> ExecutionResult:
        if plan_format != "step":
            self._outputs, self._images = {}, {}
        self._calls, self._attempts, self._fatal = [], 0, None
        outputs: dict[str, ToolResult] = {}
        error = None
        try:
            (self._run_program if plan_format == "code" else self._run_nodes)(plan, outputs)
        except sandbox.SandboxUnavailable:
            raise
        except Exception as raised:  # Whatever a plan makes a tool raise is that plan's failure.
            error = raised.with_traceback(None)
        return ExecutionResult(outputs, self._images, self._fatal or error)

    def _run_nodes(self, plan: Any, outputs: dict[str, ToolResult]) -> None:
        nodes = [plan] if isinstance(plan, dict) else plan
        if not isinstance(nodes, list) or not nodes:
            raise ValueError("there is no node to run")
        for node in nodes:
            arguments = {name: self._resolve(value) for name, value in node["args"].items()}
            if not isinstance(node["name"], str) or node["name"] not in TOOLS:
                raise ValueError(f"there is no tool {node['name']}")
            key = str(node["id"])
            outputs[key] = self._outputs[key] = self._call(node["name"], **arguments)

    def _resolve(self, value: Any) -> Any:
        """Fills in references.

        A `.text` reference is substituted into the string, and any other replaces the whole value.
        """
        if not isinstance(value, str):
            return value
        found = {}
        for match in REFERENCE.finditer(value):
            if (node := str(int(match[1]))) not in self._outputs:
                raise ValueError(f"node {node} has given no output")
            found[match[0]] = self._outputs[node][match[2]]
        whole = [output for reference, output in found.items() if not reference.endswith(".text")]
        if sum(len(str(output)) * value.count(name) for name, output in found.items() if not whole) > MAX_PLAN_CHARS:
            raise ValueError(f"an argument is longer than {MAX_PLAN_CHARS} characters")
        return whole[-1] if whole else REFERENCE.sub(lambda match: found[match[0]], value)

    def _run_program(self, program: Any, outputs: dict[str, ToolResult]) -> None:
        if not isinstance(program, str):
            raise ValueError("there is no program to run")
        functions = {function: partial(self._call, tool) for function, tool in FUNCTIONS.items()}
        with sandbox.solver(program, functions) as solve:
            self._calls = []
            returned = solve()
        if not self._attempts:
            raise ValueError("the program calls no tool")
        # `{id: result}` is what the examples return. For anything else, the results are those of the calls.
        by_id = isinstance(returned, dict) and returned and all(result in self._calls for result in returned.values())
        outputs |= {str(key): result for key, result in (returned.items() if by_id else enumerate(self._calls))}

    def _call(self, tool: str, /, *ordered: Any, **named: Any) -> ToolResult:
        try:
            self._attempts += 1
            if self._attempts > MAX_CALLS:
                self._fatal = self._fatal or RuntimeError(f"a plan may make at most {MAX_CALLS} calls")
            if self._fatal:
                raise RuntimeError(str(self._fatal))
            result = self._use(tool, _bind(tool, ordered, named))
        except (Outage, PermissionError) as error:
            self._fatal = error
            raise
        self._calls.append(_replace(result, self._name_image))
        return self._calls[-1]

    def _use(self, tool: str, given: dict[str, Any]) -> ToolResult:
        def call(tools: ToolBackend) -> ToolResult:
            return tools.call(tool, {name: self._argument(tools, tool, name, value) for name, value in given.items()})

        try:
            return call(self.tools)
        except Outage as outage:
            if not self.simulate_outages:
                raise
            self.outages.append(str(outage))
            return call(SimulatedTools())

    def _argument(self, tools: ToolBackend, tool: str, name: str, value: Any) -> Any:
        kind = TOOLS[tool].arguments[name]
        if kind in ("object", "objects"):
            return _replace(value, lambda part: self._images.get(part, part) if isinstance(part, str) else part)
        if TOOLS[tool].kind == "service":
            return value
        if not isinstance(value, str):
            raise TypeError(f"the argument '{name}' of {tool} takes {kind}, not {type(value).__name__}")
        if kind == "image":
            return self._images[value] if value in self._images else tools.image(value, self.media.locate(value))
        if kind == "audio":
            path = self.media.locate(value)
            if not value.lower().endswith(AUDIO_SUFFIXES):
                raise ValueError(f"{value} is not a recording")
            return path
        if TOOLS[tool].kind == "model" and value.endswith(DOCUMENT_SUFFIXES):
            path = self.media.locate(value)
            if not value.endswith(".txt"):
                raise ValueError(f"{value} cannot be read: only .txt documents can")
            return tools.document(value, path)
        return value

    def _name_image(self, part: Any) -> Any:
        if not isinstance(part, Image):
            return part
        name = next((name for name, image in self._images.items() if image is part), f"<image {len(self._images) + 1}>")
        self._images[name] = part
        if sum(image.width * image.height * len(image.mode) for image in self._images.values()) > MAX_IMAGE_BYTES:
            self._fatal = ValueError(f"a plan's images may take at most {MAX_IMAGE_BYTES // 2**20} MiB")
            raise self._fatal
        return name


def _bind(tool: str, ordered: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    # Upstream's tools take an undeclared `ckpt`, with which a plan could swap their weights. It has no effect here.
    named.pop("ckpt", None)
    try:
        given = dict(SIGNATURES[tool].bind(*ordered, **named).arguments)
    except TypeError as error:
        raise TypeError(f"{function_name(tool)}() {error}") from None
    check_size(given)
    # A tool may return its argument, and results are stored as JSON. This refuses what JSON cannot hold, such as
    # 10**5000.
    json.dumps(given, default=str)
    return given


def _replace(value: Any, change: Callable[[Any], Any]) -> Any:
    """Returns a copy of nested lists and dictionaries, with `change` applied to every other value."""
    if isinstance(value, dict):
        return {key: _replace(inner, change) for key, inner in value.items()}
    return [_replace(inner, change) for inner in value] if isinstance(value, list) else change(value)
