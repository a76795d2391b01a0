"""Switches dropout off during an evaluation, for a model that its owner left in training mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


@contextmanager
def eval_mode(model: Any) -> Iterator[None]:
    """Puts a torch module in eval mode for the block, and then gives each of its layers back the mode that it had."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def in_eval_mode(method: Method) -> Method:
    """Decorates a method of an lm-eval model class, so that it runs with `self.model` in eval mode."""

    @wraps(method)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with eval_mode(self.model):
            return method(self, *args, **kwargs)

    return cast(Method, wrapper)
