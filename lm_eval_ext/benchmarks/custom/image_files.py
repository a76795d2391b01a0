"""The image files that a test set names. They stay on disk until they are shown."""

import io
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lm_eval_ext.api import Image
from lm_eval_ext.benchmarks.custom.tables import as_list, as_text
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.records import Row

if TYPE_CHECKING:
    import PIL.Image

MAX_IMAGES = 32
MAX_IMAGE_BYTES = 2**26
# Of Pillow's other readers, one starts Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


class ImageFolder:
    """Finds images by their paths, which start at one folder unless they are absolute. Each file is hashed once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._found: dict[str, Image] = {}

    def images_of(self, row: Row) -> tuple[Image, ...]:
        names = [as_text(row, "image", name) for name in as_list(row, "image")]
        if not names or not all(names) or len(names) > MAX_IMAGES:
            raise row.error(f"'image' must be the path of an image file, or a list of up to {MAX_IMAGES} paths.")
        for name in names:
            if name not in self._found:
                self._found[name] = self._find(row, name)
        return tuple(self._found[name] for name in names)

    def _find(self, row: Row, name: str) -> Image:
        if "://" in name or name.startswith("data:"):
            raise row.error("'image' must be the path of a file, not an address. Save the image beside the test set.")
        # Windows separates folders with backslashes, and its "Copy as path" adds quotes.
        path = self._folder / name.strip('"').replace("\\", "/")
        try:
            if not path.is_file():
                raise row.error(f"there is no image at {str(path)[:300]}. A path starts at the test set's folder.")
            if path.stat().st_size > MAX_IMAGE_BYTES:
                raise row.error(f"{path} is larger than the limit of {MAX_IMAGE_BYTES // 2**20} MiB. Shrink it.")
            key = digest(path.read_bytes())
        except OSError as error:
            raise row.error(f"cannot read the image {name[:100]}: {error.strerror}.") from None
        return Image(key, partial(_load, path, key))


def _load(path: Path, key: str) -> "PIL.Image.Image":
    """Returns the image as a viewer shows it: upright, and on white where it is transparent."""
    import PIL.Image
    import PIL.ImageOps

    try:
        data = path.read_bytes()
        image = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data), formats=FORMATS))
        if image.mode.startswith("I;16"):  # Pillow would clip 16 bits to 8, and so turn nearly every pixel white.
            image = image.convert("I").point(lambda value: value / 256)
        shown = PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except PIL.UnidentifiedImageError:
        raise InputError(f"{path} is none of {', '.join(FORMATS)}. Convert it, or remove its row.") from None
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Replace it, or remove its row.") from None
    if digest(data) != key:
        raise InputError(f"{path} has changed since the test set was opened. Start the run again.")
    return shown.convert("RGB")
