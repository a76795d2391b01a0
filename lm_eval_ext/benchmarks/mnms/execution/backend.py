"""The interface through which the executor calls the simulated or the real tools."""

from pathlib import Path
from typing import Any, Protocol, TypeAlias

from PIL.Image import Image

# A tool's outputs by key. Images and masks in it are Pillow images.
ToolResult: TypeAlias = dict[str, Any]


class ToolBackend(Protocol):
    def image(self, name: str, path: Path | None) -> Image:
        """Opens a media file as an image. `path` is None for a file that is not on this disk."""

    def document(self, name: str, path: Path | None) -> str:
        """Returns the text of a media file."""

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        """Runs a tool.

        Images arrive decoded, and audio as a path or None. Any error but `Outage` is the plan's fault.
        """
