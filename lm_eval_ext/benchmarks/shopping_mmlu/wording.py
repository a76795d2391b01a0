"""The fixed text around a question: upstream's where the source holds its scripts, else the pack's own."""

from dataclasses import dataclass
from pathlib import Path

from lm_eval_ext.benchmarks.shopping_mmlu.upstream import SCRIPTS
from lm_eval_ext.errors import InputError
from lm_eval_ext.sources.wording import Literals


@dataclass(frozen=True)
class ShoppingWording:
    """The fixed pieces from which prompts are built."""

    system: str
    phi_suffix: str
    # These two have placeholders for an option's label and its text.
    digit_option: str
    letter_option: str
    letter_request: str
    cue: str
    # These replace `system` under `use_task_specific_prompt`. The first two have a placeholder for the task's name.
    task_system: str
    choice_system: str
    rating_system: str


OWN = ShoppingWording(
    system="You help people shop online. Read the request below and reply in the form that it asks for.\n\n",
    phi_suffix="\nReply with just the number:\n",
    digit_option="\n{}) {}",
    letter_option="\n{}) {}",
    letter_request="\n\nGive only the letter of the right option.",
    cue="\nReply: ",
    task_system="This request concerns%s. Reply in the form that it asks for.\n\n",
    choice_system="Pick one option for this question on{}.\n\n",
    rating_system="Work out how many stars this review gives.\n\n",
)
# The SHA-256 of each of upstream's literals.
OFFICIAL = {
    "system": "68ad86ee4cc677a16b718c331c4196cedc12f75915a6f2dfb428ac83c8bf80cd",
    "phi_suffix": "013f5a5f75006c7361bb5887ebad731d468c5826c3c51e1333c619e0ede12a24",
    "digit_option": "698a41f7a52bc01e27d17f5733d8093d6ca1758dc08f26b744496c8a6c4acfd3",
    "letter_option": "43a5910ccdd58cabb4ac41d8793288e2f4357df3c064f7c9a79f87d86c33b7e4",
    "letter_request": "031da08b488b316b64bdb695ec838c237d4775f83b3a563061005b6d6389804a",
    "cue": "e04d2ccd906029da81fc616bd387aac11a23eadd959ef4fef5125b1aac479c92",
    "task_system": "67b543779ae0d26e1ea43e1c07010099790e379d331ca41d7a30ee5753b7f6e5",
    "choice_system": "f34828dc4d4e6a45ef04f021c4cf11ed83e7ccce0f09977dab58969d9c31c533",
    "rating_system": "06c70c64f9d83e5c85db553621f087bd4e83963f4adc7056d71e7f3d1fa0868a",
}


def read_wording(root: Path) -> ShoppingWording:
    """Returns upstream's wording if `root` holds its scripts, and otherwise `OWN`."""
    scripts = [root / script.path for script in SCRIPTS]
    if not any(script.is_file() for script in scripts):
        return OWN
    literals = Literals(*scripts)
    if changed := [name for name, digest in OFFICIAL.items() if digest not in literals]:
        raise InputError(
            f"{' and '.join(map(str, scripts))} no longer hold upstream's wording ({', '.join(changed)}). "
            "Restore them from the pinned commit, or remove both to use the pack's own wording."
        )
    return ShoppingWording(**{name: literals[digest] for name, digest in OFFICIAL.items()})
