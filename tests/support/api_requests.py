"""Requests as the client hands them to a back end."""

from lm_eval_ext.runner.backends.request import Request

TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}


def plain(context, limit=8, tools=(), seed=None, **settings):
    greedy = {"until": [], "max_gen_toks": limit, "do_sample": False, "temperature": 0.0}
    return Request(context, greedy | settings, tools, seed=seed)


def chat(text="Hello.", *arguments, **settings):
    return plain([{"role": "user", "content": text}], *arguments, **settings)


def after_call(completion):
    """Returns the request that follows a completion's call."""
    call = {"role": "assistant", "content": "", "tool_calls": [CALL], "provider_fields": completion.provider_fields}
    result = {"role": "tool", "tool_call_id": "c1", "content": "2"}
    return plain([*chat().context, call, result], tools=TOOLS)


def completions(backend, requests):
    """Returns a back end's completions, in the order of the requests."""
    done = {}
    backend.complete(requests, done.__setitem__)
    return [done[index] for index in range(len(requests))]


def completion(backend, request):
    return completions(backend, [request])[0]
