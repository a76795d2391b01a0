"""The model that runs when the user names none."""

from lm_eval_ext.logs import log

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def default_model() -> str:
    log.warning("No model was named, so %s runs. Name yours with --model_args pretrained=NAME.", DEFAULT_MODEL)
    return DEFAULT_MODEL
