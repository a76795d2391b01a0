"""What the executor asks of a set of tools."""

from pathlib import Path
from typing import Any, Protocol, TypeAlias

from PIL.Image import Image

# A tool's outputs by key. Images and masks in it are Pillow images.
ToolResult: TypeAlias = dict[str, Any]


class ToolBackend(Protocol):
    def image(self, name: str, path: Path | None) -> Image:
        """A media file as pixels. `path` is None for a file that is not on this disk."""

    def document(self, name: str, path: Path | None) -> str:
        """A media file as text."""

    def call(self, tool: str, arguments: dict[str, Any]) -> ToolResult:
        """Images arrive as pixels and a recording as its path, or None. Raises `Outage`, or the plan's error."""
