"""Images that stay on disk until they are shown, and the boxes that are drawn on them."""

import base64
import io
import json
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from lm_eval_ext.api import Image
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest

if TYPE_CHECKING:
    import PIL.Image

# Left, top, right and bottom.
Box: TypeAlias = tuple[int, int, int, int]

BOX_COLOURS = ((255, 0, 0), (0, 128, 0), (0, 0, 255), (255, 215, 0))
# Pillow's other readers are of no use here, and one of them starts Ghostscript.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")


@dataclass(frozen=True)
class EmbeddedImage:
    """An image that is stored as a base64 string inside a data file."""

    file: Path
    start: int
    length: int
    # The digest of the base64 string.
    name: str
    pixels: int

    def read(self) -> bytes:
        with self.file.open("rb") as stream:
            stream.seek(self.start)
            literal = stream.read(self.length)
        if digest(literal) != self.name:
            raise InputError(f"{self.file} has changed since it was opened. Start the run again.")
        return decode_literal(literal)

    def key(self) -> str:
        return self.name


@dataclass(frozen=True)
class ImageFile:
    """A file in an image folder."""

    folder: Path
    name: str

    def locate(self) -> Path:
        parts = self.name.replace("\\", "/").split("/")
        # An absolute path comes from the machine that wrote the file, so its longest tail in the folder is used.
        absolute = not parts[0] or parts[0].endswith(":")
        for start in range(1, len(parts)) if absolute else [0]:
            path = self.folder.joinpath(*parts[start:])
            # OCR-VQA names all images without an extension, and a few of them are GIF files instead of JPEG.
            for candidate in () if ".." in parts[start:] else (path, path.with_name(f"{path.stem}.gif")):
                if candidate.is_file():
                    return candidate
        raise InputError(f"The image '{self.name}' is not in {self.folder}. Set image_dir to the folder that holds it.")

    def read(self) -> bytes:
        return self.locate().read_bytes()

    def key(self) -> str:
        return digest(self.read())


@dataclass(frozen=True)
class ItemImage:
    """A stored image, with the boxes that are drawn on it or cropped from it before a model sees it."""

    stored: EmbeddedImage | ImageFile
    boxes: tuple[Box, ...] = ()
    # The thickness of the outlines. If it is None, the image is cropped to its one box instead.
    thickness: int | None = None

    def for_prompt(self) -> Image:
        return Image(digest([self.stored.key(), self.boxes, self.thickness]), self.load)

    def load(self) -> "PIL.Image.Image":
        image = _open(self.stored.read()).convert("RGB")
        for box, colour in zip(self.boxes, cycle(BOX_COLOURS)):
            if self.thickness is None:
                return image.crop(box)
            outline(image, box, colour, self.thickness)
        return image


def decode_literal(literal: bytes) -> bytes:
    return base64.b64decode(json.loads(literal) if b"\\" in literal else literal[1:-1])


def _open(data: bytes) -> "PIL.Image.Image":
    from PIL import Image

    return Image.open(io.BytesIO(data), formats=FORMATS)


def count_pixels(data: bytes) -> int | str:
    """Returns the number of pixels, or the reason why the image cannot be read.

    This is much faster than decoding it.
    """
    from PIL import Image, UnidentifiedImageError

    try:
        image = _open(data)
        pixels = image.width * image.height
        if image.format == "PNG":
            image.verify()
        else:
            image.draft(None, (1, 1))
            image.load()
    except UnidentifiedImageError:
        return f"it is none of {', '.join(FORMATS)}"
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        return str(error)
    return pixels


def outline(image: "PIL.Image.Image", box: Box, colour: tuple[int, int, int], thickness: int) -> None:
    """Draws what OpenCV's `rectangle` draws, pixel for pixel: thick edges with round corners."""
    from PIL import ImageDraw

    (left, right), (top, bottom) = sorted(box[::2]), sorted(box[1::2])
    radius = (thickness + 1) // 2
    draw = ImageDraw.Draw(image)
    for y in top, bottom:
        draw.rectangle((left, y - radius, right, y + radius), fill=colour)
    for x in left, right:
        draw.rectangle((x - radius, top, x + radius, bottom), fill=colour)
    disc = [(dx, dy) for dx, dy in product(range(-radius, radius + 1), repeat=2) if dx * dx + dy * dy <= radius**2]
    draw.point([(x + dx, y + dy) for x in (left, right) for y in (top, bottom) for dx, dy in disc], fill=colour)
