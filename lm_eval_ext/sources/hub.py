"""Finds the models that scoring needs: in the data folder if `fetch` stored them, or else on the Hugging Face Hub."""

from dataclasses import dataclass
from pathlib import Path

from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.download import retried


@dataclass(frozen=True)
class HubModel:
    """The files of a model on the Hugging Face Hub, at a pinned revision."""

    repository: str
    revision: str
    files: tuple[str, ...]

    def place_in(self, folder: Path) -> Path:
        """Returns the folder in which a data folder keeps this model."""
        return folder / "models" / self.repository.rpartition("/")[2]


def model_folder(model: HubModel, data_folder: Path | None = None) -> Path:
    """Returns a local folder that holds the model, which is downloaded unless `data_folder` has all of its files."""
    if data_folder and all((model.place_in(data_folder) / name).is_file() for name in model.files):
        return model.place_in(data_folder)
    from huggingface_hub import hf_hub_download

    try:
        paths = [retried(hf_hub_download, model.repository, name, revision=model.revision) for name in model.files]
    except Exception as error:  # A dropped transfer raises the Hub's own client's errors, which are no `OSError`.
        raise InputError(
            f"Scoring needs {model.repository}, which could not be downloaded: {error}\n"
            "On a connected machine, `lm-eval-ext fetch --to DIR` stores it with the data."
        ) from error
    return Path(paths[0]).parent


def store_model(model: HubModel, data_folder: Path) -> None:
    """Copies the model into a data folder as plain files, so that the folder can be moved."""
    from shutil import copyfile

    from lm_eval_ext.sources.files import replacing

    origin, place = model_folder(model, data_folder), model.place_in(data_folder)
    for name in model.files if origin != place else ():
        with replacing(place / name) as partial:
            copyfile(origin / name, partial)
