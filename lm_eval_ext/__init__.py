"""A task pack for lm-evaluation-harness.

Every Python program of the environment imports this file at start-up, so it imports nothing itself.
PYTEST_DONT_REWRITE: for the same reason, pytest would otherwise warn in every project that it came too late.
"""

__version__ = "0.1.0"


def register() -> None:
    """Make the pack's tasks, metrics and model known to lm-eval, whether or not lm-eval is imported yet."""
    from lm_eval_ext.plugin.hook import install

    install()
