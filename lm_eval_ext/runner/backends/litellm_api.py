"""The back end for lm-eval's `litellm` class, which reaches each provider through that library."""

import inspect
import os
from typing import Any

import litellm
import openai

from lm_eval_ext.runner.backends.api import SAMPLING, ApiBackend, Payload
from lm_eval_ext.runner.backends.api_errors import ApiError, timed_out
from lm_eval_ext.runner.backends.request import Request
from lm_eval_ext.runner.redaction import keys_in


class LiteLLMBackend(ApiBackend):
    LOGGER = "lm_eval.models.litellm_llms"
    # litellm hands `extra_body` on to servers that speak OpenAI's protocol.
    GRAMMAR_FIELDS = tuple(
        (lambda grammar, field=field: {"extra_body": field(grammar)}) for field in ApiBackend.GRAMMAR_FIELDS
    )

    def __init__(self, lm: Any, chat: bool) -> None:
        super().__init__(lm, chat)
        litellm.suppress_debug_info = True  # Otherwise it prints where to get help at every retry.

    def takes_json_schema(self) -> bool:
        return self._passes_on("response_format", {"type": "json_object"}) and super().takes_json_schema()

    def _post(self, payload: Payload) -> Any:
        # lm-eval passes none of these to litellm. Retries are this back end's job.
        connection = {"timeout": self.lm.timeout, "max_retries": 0, "api_base": self.lm.base_url}
        connection |= {"api_key": self._own_key, "extra_headers": self.lm._header}
        try:
            return super()._post({name: value for name, value in connection.items() if value is not None} | payload)
        except openai.APITimeoutError:
            raise timed_out(self.lm.timeout) from None
        except openai.APIConnectionError as error:
            raise ApiError(str(error), None) from None
        except openai.OpenAIError as error:
            headers = getattr(error, "litellm_response_headers", None)
            raise ApiError(str(error), getattr(error, "status_code", 500), headers) from None

    def _unsupported(self, request: Request) -> frozenset[str]:
        """lm-eval has litellm drop these without a word. They are found here, so that the results can name them."""
        given = {name: value for name, value in request.settings.items() if name in SAMPLING}
        given |= {"stop": list(request.settings["until"])} if request.settings["until"] else {}
        given |= {"seed": request.seed} if request.seed is not None else {}
        return frozenset(name for name, value in given.items() if not self._passes_on(name, value))

    def _passes_on(self, name: str, value: Any) -> bool:
        try:
            model, provider, *_ = litellm.get_llm_provider(self.name, api_base=self.lm.base_url)
        except litellm.BadRequestError as error:
            raise ApiError(str(error), 404) from None
        common: Any = {"model": model, "custom_llm_provider": provider, "drop_params": True}
        return litellm.get_optional_params(**common, **{name: value}) != litellm.get_optional_params(**common)

    def _keys(self) -> set[str]:
        # litellm reads each provider's key from the environment.
        return super()._keys() | keys_in(dict(os.environ))

    @property
    def _own_key(self) -> str | None:
        """A judge's own key. The class's `api_key` property holds OpenAI's, which must reach no other provider."""
        key = inspect.getattr_static(self.lm, "api_key")
        return key if isinstance(key, str) else None
