"""Tests the scheduler against a stand-in for the KV cache that stores, in each slot, the prefix that filled it."""

from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.models.engine.prefix_cache import PrefixCache
from lm_eval_ext.models.engine.prompt import TokenPrompt
from lm_eval_ext.models.engine.scheduler import Scheduler, StepLimits
from lm_eval_ext.models.engine.sequence import Sequence


class Speculating(Sequence):
    def propose_draft(self, limit, min_acceptance):
        return self.tokens[: min(limit, 3)]


requests = st.tuples(st.lists(st.integers(0, 1), min_size=1, max_size=30), st.integers(1, 60))
counts = st.integers(1, 20)
limits = st.builds(StepLimits, *[counts] * 4, max_scores=st.integers(1, 900), plan_ahead_seqs=st.integers(1, 9))


def next_token(length):
    return length % 3 % 2


def run_step(chunks, kv_cache, limits):
    assert 0 < sum(len(chunk.tokens) for chunk in chunks) <= limits.max_tokens
    assert sum(chunk.num_logits for chunk in chunks) <= limits.max_logits and len(chunks) <= limits.max_seqs
    assert sum(len(chunk.tokens) * chunk.end for chunk in chunks[:-1]) < limits.max_scores
    fed = [(*chunk.seq.tokens[: chunk.start], *chunk.tokens) for chunk in chunks]
    fed = [tuple(next_token(at) if token < 0 else token for at, token in enumerate(tokens)) for tokens in fed]
    for chunk, tokens in zip(chunks, fed, strict=True):
        kv_cache |= {chunk.slots[at]: tokens[: at + 1] for at in range(chunk.start, chunk.end)}
    for chunk, tokens in zip(chunks, fed, strict=True):
        assert len(chunk.slots) == chunk.end
        assert all(kv_cache[slot] == tokens[: at + 1] for at, slot in enumerate(chunk.slots))


def settle(scheduler, chunks, later):
    for chunk in chunks:
        seq = chunk.seq
        while chunk.num_logits and not seq.finished and len(seq.tokens) == chunk.confirmed_end():
            seq.append(next_token(len(seq.tokens)))
            seq.finished = not seq.remaining_tokens or len(seq.tokens) % 41 == 0
    if scheduler.postprocess(chunks) and later:
        scheduler.add([later.pop()])


@given(st.lists(st.lists(requests, max_size=12), max_size=3), limits, st.integers(91, 300))
def test_every_token_sees_its_own_prefix_within_the_limits_and_all_slots_come_back(calls, limits, size):
    prefix_cache, kv_cache = PrefixCache(size), {}
    for call in calls:
        seqs = [Speculating(TokenPrompt(tokens), len(tokens) - 1, max_new_tokens) for tokens, max_new_tokens in call]
        scheduler, later = Scheduler(seqs[::2], prefix_cache, limits), seqs[1::2]
        unsettled, planned = [], []
        while scheduler.has_work:
            chunks = planned or scheduler.schedule()
            run_step(chunks, kv_cache, limits)
            if unsettled:
                settle(scheduler, unsettled, later)
            planned = scheduler.schedule_ahead(chunks)
            unsettled = chunks if planned else settle(scheduler, chunks, later)
        assert all(seq.finished for seq in seqs)
        assert prefix_cache.num_available == size - 1 and 0 not in kv_cache
