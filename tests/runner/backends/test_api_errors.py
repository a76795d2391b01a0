import threading
import time
from email.utils import formatdate

import pytest

from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.api import MAX_REFUSALS_AT_START
from lm_eval_ext.runner.backends.api_errors import RATE_LIMIT_PATIENCE, ApiError, pause
from support.api_requests import TOOLS, after_call, chat, completion, completions
from support.loopback import failed, said

CROWDED = failed(500, "Context size has been exceeded.")


def first(*answers):
    """A server that gives these answers, and then says "Hi."."""
    left = list(answers)
    return lambda _: left.pop(0) if left else said("Hi.")


def text_of(sent):
    return sent["messages"][-1]["content"]


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_retry_after_is_honoured_and_uses_up_no_retry(served, waits, status, header):
    headers = {
        "seconds": {"Retry-After": "90"},
        "milliseconds": {"retry-after-ms": "90000", "Retry-After": "1"},
        "date": {"Retry-After": formatdate(time.time() + 90, usegmt=True)},
    }[header]
    backend, _ = served(first(*[failed(status, "Slow down.", headers)] * 2), max_retries=1)
    assert completion(backend, chat()).text == "Hi."
    assert waits == [pytest.approx(90, abs=20 if header == "date" else 0)] * 2


def test_a_rate_limit_is_waited_out_for_minutes_and_never_scored(served, waits):
    backend, _ = served(lambda _: failed(429, "Too many tokens for the context window.", {"Retry-After": "soon"}))
    with pytest.raises(InputError, match="HTTP 429"):
        completion(backend, chat())
    assert RATE_LIMIT_PATIENCE - 61 < sum(waits) <= RATE_LIMIT_PATIENCE


@pytest.mark.parametrize(
    "answer",
    [failed(429, "insufficient_quota"), failed(429, "Daily limit.", {"Retry-After": "86400"}), failed(402, "Pay.")],
)
def test_what_no_wait_mends_stops_the_run_at_once(served, answer):
    backend, received = served(lambda _: answer)
    with pytest.raises(InputError, match="failed"):
        completion(backend, chat())
    assert len(received) == 1


def test_a_rate_limit_inside_a_gateways_answer_is_one_too(served):
    backend, _ = served(first(*[({"error": {"code": 429, "message": "Upstream."}}, 200)] * 5), max_retries=1)
    assert completion(backend, chat()).text == "Hi."


def test_a_wait_ends_when_the_run_has_failed():
    stopping = threading.Event()
    stopping.set()
    with pytest.raises(ApiError):
        pause(stopping, 3600)


def test_a_busy_server_gets_two_minutes_and_its_item_is_never_scored(served, waits):
    backend, _ = served(lambda sent: failed(503, "Loading.") if text_of(sent) == "b" else said("Hi."))
    with pytest.raises(InputError, match="HTTP 503"):
        completions(backend, [chat("a"), chat("b")])
    assert sum(waits) == pytest.approx(124, abs=2)


def test_a_server_that_has_answered_gets_time_to_restart(served, waits):
    def dropping(sent):
        if text_of(sent) == "b" and len(waits) < 5:
            raise ConnectionAbortedError
        return said("Hi.")

    with pytest.raises(InputError, match="Connection aborted"):
        completion(served(dropping)[0], chat("b"))
    waits.clear()
    assert [reply.text for reply in completions(served(dropping)[0], [chat("a"), chat("b")])] == ["Hi."] * 2


def test_a_slow_reply_stops_the_run_and_names_the_setting(served):
    ended = threading.Event()
    backend, _ = served(lambda _: ended.wait(30) and said("Hi."), max_retries=1)
    backend.lm.timeout = 0.01
    with pytest.raises(InputError, match="timeout=SECONDS"):
        completion(backend, chat())
    ended.set()


def test_a_context_that_other_requests_filled_is_not_too_long(served):
    backend, received = served(first(*[CROWDED] * 6))
    assert completion(backend, chat("a", 4096)).text == "Hi."
    assert {sent["max_tokens"] for sent in received} == {4096}


def test_a_crowded_request_is_sent_again_alone(served):
    both_arrived, other_ended, attempts = threading.Barrier(2, timeout=30), threading.Event(), []

    def server(sent):
        if text_of(sent) == "small":
            both_arrived.wait()
            other_ended.wait(0.2)  # A retry that does not wait for this request arrives meanwhile.
            other_ended.set()
            return said("Hi.")
        attempts.append(other_ended.is_set())
        if len(attempts) == 1:
            both_arrived.wait()
        return said("Hi.") if attempts[-1] else CROWDED

    backend, _ = served(server, num_concurrent=2)
    assert [reply.text for reply in completions(backend, [chat("large"), chat("small")])] == ["Hi."] * 2
    assert attempts == [False, True]


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens=4096 cannot be greater than max_model_len=max_total_tokens=2048.",
        "max_completion_tokens is too large: 4096.",
        "max_tokens: 4096 > 1024, which is the maximum allowed number of output tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 1024]",
        "`max_tokens` must be less than or equal to `1024`",
        "request (4390 tokens) exceeds the available context size (4096 tokens)",
    ],
)
def test_a_limit_that_is_too_large_is_lowered(served, message):
    backend, received = served(lambda sent: said("Hi.") if sent["max_tokens"] <= 1024 else failed(400, message))
    assert completion(backend, chat("a", 4096)).text == "Hi."
    assert [sent["max_tokens"] for sent in received] == [4096, 2048, 1024]


@pytest.mark.parametrize(
    "message",
    [
        "Could not finish the message because max_tokens or model output limit was reached.",
        "Invalid 'max_output_tokens': integer below minimum value.",
        "`max_tokens` must be greater than `thinking.budget_tokens`.",
    ],
)
def test_a_limit_that_is_too_small_is_a_cut_off(served, message):
    reply = completion(served(lambda _: failed(400, message))[0], chat())
    assert (reply.cut_off, reply.text, reply.too_long, reply.refusal) == (True, "", False, "")


@pytest.mark.parametrize("order", ["ab", "ba", "b"])
@pytest.mark.parametrize(
    "refusal", [failed(400, "Filtered for sk-openai-SECRET."), failed(403, "Flagged."), failed(500, "Failed to parse.")]
)
def test_an_item_that_is_always_refused_while_others_succeed_is_a_refusal(served, order, refusal):
    backend, _ = served(lambda sent: refusal if text_of(sent) == "b" else said("Hi."))
    replies = dict(zip(order, completions(backend, [chat(text) for text in order]), strict=True))
    assert replies.pop("b").refusal.startswith(f"HTTP {refusal[1]}")
    assert "SECRET" not in completion(backend, chat("b")).refusal
    assert all(reply.text == "Hi." for reply in replies.values())


def test_an_outage_that_ends_just_before_the_control_is_no_refusal(served):
    backend, _ = served(first(*[failed(500, "Oops.")] * 3))
    assert completion(backend, chat()).text == "Hi."


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_breaks_down_stops_the_run(served, status):
    broken = []
    backend, _ = served(lambda _: failed(status, "Broken.") if broken else said("Hi."))
    completion(backend, chat())
    broken.append(True)
    with pytest.raises(InputError, match="Broken"):
        completion(backend, chat("b"))


def test_a_server_that_refuses_all_tools_or_all_tool_results_stops_the_run(served):
    backend, _ = served(lambda sent: failed(400, "No functions.") if "tools" in sent else said("Hi."))
    with pytest.raises(InputError, match="No functions"):
        completions(backend, [chat(), chat(tools=TOOLS)])
    backend, _ = served(lambda sent: failed(400, "Bad role.") if len(sent["messages"]) > 1 else said("Hi."))
    with pytest.raises(InputError, match="Bad role"):
        completion(backend, after_call(completion(backend, chat(tools=TOOLS))))


def test_a_server_that_refuses_every_item_stops_the_run(served):
    backend, _ = served(lambda sent: failed(400, "No.") if text_of(sent) == "item" else said("OK"))
    with pytest.raises(InputError, match="No"):
        completions(backend, [chat("item")] * MAX_REFUSALS_AT_START)


@pytest.mark.parametrize(
    "passing",
    [
        failed(524, "A timeout occurred."),
        failed(520, "Unknown error."),
        failed(400, "ThrottlingException: Too many tokens."),
        failed(403, "rateLimitExceeded"),
        failed(500, "CUDA out of memory."),
        failed(500, "Connection error."),
        failed(500, "Please try again later."),
        failed(500, "Oops.", {"Retry-After": "1"}),
        ({"error": {"code": "rate_limit_exceeded"}}, 200),
        said("Hal", "insufficient_system_resource"),
    ],
)
def test_a_passing_error_is_never_scored_although_small_requests_succeed(served, passing):
    left = [passing] * 7
    backend, _ = served(lambda sent: left.pop() if left and text_of(sent) == "large" else said("Hi."))
    assert completion(backend, chat("large")).text == "Hi."
    left += [passing] * 1000
    with pytest.raises(InputError, match="failed"):
        completion(served(lambda sent: left.pop() if text_of(sent) == "large" else said("Hi."))[0], chat("large"))


@pytest.mark.parametrize(
    "answer",
    [
        failed(413, "Request too large on tokens per minute."),
        failed(402, "max_tokens would exceed your credit."),
        failed(500, "The request timed out."),
    ],
)
def test_a_limit_of_the_account_or_a_gateway_is_not_the_models_fault(served, answer):
    backend, _ = served(lambda sent: answer if text_of(sent) == "large" else said("Hi."))
    with pytest.raises(InputError, match=f"HTTP {answer[1]}"):
        completion(backend, chat("large"))


@pytest.mark.parametrize("quoted", ["set_rate_limit(", "the context window", "It timed out."])
def test_words_that_an_error_quotes_from_the_reply_decide_nothing(served, quoted):
    refusal = failed(500, f"Failed to parse input at pos 9: {quoted}")
    backend, _ = served(lambda sent: refusal if text_of(sent) == "b" else said("Hi."))
    assert completion(backend, chat("b")).refusal.startswith("HTTP 500")
