"""The back end for lm-eval's API models. It reads each response itself, as lm-eval drops errors and tool calls."""

import copy
import json
import logging
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, cast

import requests as http
from lm_eval.models.api_models import JsonChatStr

from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.runner.backends import api_probes, is_a
from lm_eval_ext.runner.backends.api_errors import ApiError, Fault, Turnstile, first_named, timed_out, with_retries
from lm_eval_ext.runner.backends.api_messages import for_wire, one_call_a_turn, provider_field_names
from lm_eval_ext.runner.backends.api_responses import cut_at_stops, lost_its_output, read_response
from lm_eval_ext.runner.backends.constraints import json_schema, lark_grammar, unconstrained
from lm_eval_ext.runner.backends.request import TOO_LONG, Completion, MoreRequests, OnFinish, Request
from lm_eval_ext.runner.backends.threaded import ThreadedBackend
from lm_eval_ext.runner.chat import images
from lm_eval_ext.runner.redaction import keys_in, log_without_keys, redact, without_keys

Payload = dict[str, Any]

# Where the limit on new tokens may be all that is too large, it is halved down to this.
FEWEST_NEW_TOKENS = 16
# A run stops once this many requests have been refused and none answered.
MAX_REFUSALS_AT_START = 32
SAMPLING = ("temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty")
# A request can do without these if the server refuses them. `max_tokens` then goes under its newer name.
_DISPENSABLE = (*SAMPLING, "seed", "stop", "stop_sequences", "skip_special_tokens", "max_tokens")
# How vLLM and SGLang take a Lark grammar. llama.cpp's field is not tried: a Lark grammar aborts its default build.
_GRAMMAR_FIELDS: tuple[Callable[[str], Payload], ...] = (
    lambda grammar: {"structured_outputs": {"grammar": grammar}},
    lambda grammar: {"ebnf": grammar},
)
# For these model names, lm-eval's class for OpenAI replaces the temperature and drops the stop strings.
_OVERRIDDEN_NAMES = re.compile(r"5|o[134]")
_THINKING_TOKEN = re.compile(r"think|thought|reason|channel", re.IGNORECASE)


class ProbedFlag:
    """A flag that runs its probe when it is first tested, so that a run which never tests it sends no probe."""

    def __init__(self, probe: Callable[[], bool]) -> None:
        self._probe = cache(probe)

    def __bool__(self) -> bool:
        return self._probe()


class ApiBackend(ThreadedBackend):
    # The logger on which lm-eval reports a failed request.
    LOGGER = "lm_eval.models.api_models"
    GRAMMAR_FIELDS = _GRAMMAR_FIELDS

    def __init__(self, lm: Any, chat: bool) -> None:
        super().__init__(lm, max(lm._concurrent, 1) * lm._batch_size)
        self.chat = self.supports_images = chat
        self.supports_grammar = cast(bool, ProbedFlag(self._find_grammar_field))
        self._grammar_field = _GRAMMAR_FIELDS[0]
        self._turnstile = Turnstile()
        # The threads share what follows, under this lock.
        self._lock = threading.Lock()
        # The fields that the server has refused by name, which no later request carries.
        self._unwanted: frozenset[str] = frozenset()
        self._dropped: set[str] = set()
        self._sent: dict[str, set[Any]] = defaultdict(set)
        # For each combination of features, a request that the server has answered.
        self._answered: dict[tuple[bool, ...], Request] = {}
        self._refusals = 0

    @property
    def name(self) -> str:
        return str(self.lm.model)

    def identity(self) -> Any:
        identity = [self.name, self.lm.base_url, self.lm._seed]
        # Without this mark, a cache would serve replies that were sampled at temperature 1 as greedy ones.
        overridden = is_a(self.lm, "OpenAIChatCompletion") and _OVERRIDDEN_NAMES.search(self.name)
        return [*identity, "task's temperature"] if overridden else identity

    def describe(self) -> dict[str, Any]:
        """Adds the sampling settings of the requests that were answered so far, and the fields that were left out."""
        with self._lock:
            sent = {name: sorted(values) for name, values in self._sent.items()}
            own = {"sent": sent, "dropped": sorted(self._dropped)}
        tokenizer = getattr(self.tokenizer, "name_or_path", None) or self.lm.tokenizer_backend
        return {**super().describe(), "tokenizer": "server" if self.chat else tokenizer or "server", **own}

    def complete(self, requests: Sequence[Request], on_finish: OnFinish, more: MoreRequests = list) -> None:
        with self._reporting():
            super().complete(requests, on_finish, more)

    def answer(self, request: Request, stopping: threading.Event) -> Completion:
        if request.continuation is not None:
            raise InputError("An API model cannot score likelihoods for this task. Use --model gaudi_hf or vllm.")
        features = api_probes.features(request)
        outcome = self._answer_or_refusal(
            request, lambda: self._answered.get(features) or api_probes.harmless_like(request), stopping
        )
        with self._lock:
            if isinstance(outcome, Completion):
                if outcome.text or outcome.tool_calls:
                    self._answered.setdefault(features, request)
                return outcome
            self._refusals += 1
            if self._refusals >= MAX_REFUSALS_AT_START and not self._answered:
                raise outcome
        return Completion(refusal=without_keys(str(outcome), self._keys()))

    def check_tools(self) -> None:
        """Raises `InputError` if the server keeps tools from its model. Without a chat API, they are in the prompt."""
        if not self.chat:
            return
        with self._reporting(quiet=True):
            try:
                arrive = api_probes.tools_arrive(lambda probe: self._adapted_answer(probe, threading.Event()))
            except ApiError as error:
                if error.fault not in (Fault.SERVER, Fault.NO_CONNECTION, Fault.TIMEOUT):
                    raise
                arrive = None  # If the fault lasts, the run's first request reports it.
        if arrive is False:
            raise InputError(
                f"The API at {self._address} ignores tools: its prompt is no longer with a tool than without. Serve "
                "the model with a chat template that shows tools, or run a task that puts them in the prompt."
            )
        if arrive is None:
            log.warning(
                "The API at %s did not call a test tool, and gave no token counts that show whether its model sees "
                "tools. If it ignores them, every reply counts as an abstention.",
                self._address,
            )

    def takes_json_schema(self) -> bool:
        """Finds out by a probe. Many servers that take no grammar still take a schema."""
        reply = self._probe(api_probes.schema_probe(self.chat))
        # A chat model may use up the probe's tokens in thinking, so there it is enough that the server accepts.
        return reply is not None and (self.chat or reply.text.lstrip().startswith("{"))

    def _find_grammar_field(self) -> bool:
        for field in self.GRAMMAR_FIELDS:
            self._grammar_field = field
            reply = self._probe(api_probes.grammar_probe(self.chat))
            if reply and api_probes.obeyed_grammar(reply):
                return True
        log.warning(
            "The API at %s takes no Lark grammar. Start vLLM with --structured-outputs-config.backend guidance, or "
            "SGLang with --grammar-backend llguidance.",
            self._address,
        )
        return False

    def _probe(self, request: Request) -> Completion | None:
        """Returns the reply to a constrained request, or None if the server answers only without the constraint."""
        control = replace(request, settings=unconstrained(request.settings))
        with self._reporting(quiet=True):
            outcome = self._answer_or_refusal(request, lambda: control, threading.Event())
        return outcome if isinstance(outcome, Completion) else None

    def _answer_or_refusal(
        self, request: Request, control: Callable[[], Request], stopping: threading.Event
    ) -> Completion | ApiError:
        """Returns an error that is this request's own, which shows in that the server still answers `control`.

        Any other error is raised.
        """
        confirmed = False
        while True:
            try:
                return self._adapted_answer(request, stopping)
            except ApiError as error:
                if error.fault not in (Fault.BAD_REQUEST, Fault.SERVER, Fault.CROWDED):
                    raise
                self._adapted_answer(control(), stopping)
                # An outage may have ended just before the control was sent.
                if confirmed:
                    return error
                confirmed = True

    def _adapted_answer(self, request: Request, stopping: threading.Event) -> Completion:
        """Sends a request, and sends it again with fewer new tokens, fields or calls a turn while that may help."""
        limit, unwanted = request.settings["max_gen_toks"], self._unwanted | self._unsupported(request)
        own_fields, withheld = provider_field_names(request), frozenset[str]()
        while True:
            payload = self._payload(request, limit, unwanted | withheld)
            try:
                completion = self._retried(payload, stopping)
            except ApiError as error:
                if error.fault is Fault.OUT_OF_TOKENS:
                    return Completion(cut_off=True)
                if error.fault is Fault.MALFORMED_CALL:
                    return Completion(malformed_call=True)
                if error.fault is Fault.OVERFLOW:
                    if limit <= FEWEST_NEW_TOKENS:
                        return TOO_LONG
                    limit //= 2
                    continue
                carried = own_fields - unwanted - withheld
                if error.fault is not Fault.BAD_REQUEST:
                    raise
                if name := first_named(error, (payload.keys() & _DISPENSABLE | carried) - unwanted):
                    unwanted |= {name}
                elif carried:
                    withheld = carried
                elif (serial := one_call_a_turn(request.context)) != request.context:
                    return self._adapted_answer(replace(request, context=serial), stopping)
                else:
                    raise
            else:
                self._note(payload, unwanted, withheld)
                if not request.tools:
                    completion = replace(completion, provider_fields={})
                elif self.chat and lost_its_output(completion):
                    completion = replace(completion, malformed_call=True)
                return cut_at_stops(completion, request, payload)

    def _retried(self, payload: Payload, stopping: threading.Event) -> Completion:
        admitted = self._turnstile.together

        def send() -> Completion:
            nonlocal admitted
            try:
                with admitted():
                    return read_response(self._post(payload))
            except ApiError as error:
                if error.fault is Fault.CROWDED:
                    admitted = self._turnstile.alone
                raise

        return with_retries(send, self.lm.max_retries, bool(self._answered), stopping)

    def _post(self, payload: Payload) -> Any:
        # The model's class knows its address and headers, and a user's subclass may sign requests.
        lm = copy.copy(self.lm)
        lm._create_payload = lambda *_, **__: copy.deepcopy(payload)
        try:
            return lm.model_call(messages=[JsonChatStr("[]") if self.chat else " "], generate=True, gen_kwargs={})
        except http.HTTPError as error:
            raise ApiError(error.response.text, error.response.status_code, error.response.headers) from None
        except http.ReadTimeout:
            raise timed_out(self.lm.timeout) from None
        except OSError as error:
            raise ApiError(str(error), None) from None

    def _payload(self, request: Request, limit: int, omitted: Collection[str]) -> Payload:
        """Returns the body to send, without the fields in `omitted`."""
        settings = {**unconstrained(request.settings), "until": list(request.settings["until"]), "max_gen_toks": limit}
        if not settings["until"] and not self.lm.eos_string:
            settings["stop"] = None  # lm-eval would send an empty list, which some servers refuse.
        if self.chat:
            messages = images.for_api(request.context, [image.load() for image in request.images])
            sent = [for_wire(message, omitted) for message in messages]
            settings |= {"tools": list(request.tools)} if request.tools else {}
        else:
            sent = self.lm.create_message(
                [self._encoded(request.context) if self.lm.tokenized_requests else request.context]
            )
            settings |= {"skip_special_tokens": False} if request.tools or self._thinks_in_special_tokens else {}
        payload = self._build(sent, settings | self._constraint(request.settings), request.seed)
        if "max_tokens" in omitted and "max_tokens" in payload:
            payload["max_completion_tokens"] = payload["max_tokens"]
        return {name: value for name, value in payload.items() if name not in omitted or name not in _DISPENSABLE}

    def _build(self, sent: Any, settings: dict[str, Any], seed: int | None) -> Payload:
        lm = copy.copy(self.lm)
        if is_a(lm, "OpenAIChatCompletion"):
            lm.model = ""  # lm-eval must not see one of `_OVERRIDDEN_NAMES`.
        seed = lm._seed if seed is None else seed
        payload = lm._create_payload(sent, generate=True, gen_kwargs=settings, seed=seed, eos=self.lm.eos_string)
        return payload | ({"model": self.lm.model} if payload.get("model") == "" else {})

    def _constraint(self, settings: Mapping[str, Any]) -> Payload:
        if (schema := json_schema(settings)) is None:
            return self._grammar_field(grammar) if (grammar := lark_grammar(settings)) else {}
        if is_a(self.lm, "SGLANGGENERATEAPI"):
            return {"json_schema": json.dumps(schema)}
        named = {"name": "review", "strict": True, "schema": schema}
        return {"response_format": {"type": "json_schema", "json_schema": named}}

    def _unsupported(self, request: Request) -> frozenset[str]:
        """Returns the fields of this request that the model is known not to take."""
        return frozenset()

    def _note(self, payload: Payload, unwanted: frozenset[str], withheld: frozenset[str]) -> None:
        """Records what a request that succeeded did and did not carry."""
        sampling = payload.get("sampling_params", payload)
        with self._lock:
            if new := (unwanted | withheld) - self._dropped - {"max_tokens"}:
                log.warning("The API does not take %s, so requests go without.", " or ".join(sorted(new)))
            self._dropped |= new
            self._unwanted |= unwanted
            for name in SAMPLING:
                if isinstance(sampling.get(name), int | float):
                    self._sent[name].add(sampling[name])

    @contextmanager
    def _reporting(self, quiet: bool = False) -> Iterator[None]:
        """Turns an API's error into a message without keys. With `quiet`, lm-eval logs no failure of this thread."""
        logger, thread = logging.getLogger(self.LOGGER), threading.get_ident()

        def is_shown(record: logging.LogRecord) -> bool:
            return not quiet or record.thread != thread

        logger.addFilter(is_shown)
        try:
            # lm-eval logs the body of an error, and some servers repeat the key in it.
            with log_without_keys(self.LOGGER, self._keys):
                yield
        except ApiError as error:
            raise InputError(f"The API at {self._address} failed. {without_keys(str(error), self._keys())}") from None
        finally:
            logger.removeFilter(is_shown)

    def _encoded(self, text: str) -> Any:
        opened = text.startswith(getattr(self.tokenizer, "bos_token", None) or "\0")
        return self.tokenizer.encode(text, add_special_tokens=False) if opened else self.lm.tok_encode(text)

    def _keys(self) -> set[str]:
        headers = {name: value for name, value in self.lm.header.items() if "version" not in name.lower()}
        return keys_in(self.lm.base_url) | keys_in(headers, secret=True)

    @property
    def _address(self) -> str:
        return redact(self.lm.base_url or self.name)

    @cached_property
    def _thinks_in_special_tokens(self) -> bool:
        added = getattr(self.tokenizer, "added_tokens_decoder", {}).values()
        return any(token.special and _THINKING_TOKEN.search(token.content) for token in added)
