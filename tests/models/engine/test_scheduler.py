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
limits = st.builds(StepLimits, *[st.integers(1, 20)] * 4, st.none() | st.integers(1, 8))


@given(st.lists(st.lists(requests, max_size=12), max_size=3), limits, st.integers(91, 300))
def test_every_token_sees_its_own_prefix_within_the_limits_and_all_slots_come_back(calls, limits, size):
    prefix_cache, kv_cache = PrefixCache(size), {}
    for call in calls:
        seqs = [Speculating(TokenPrompt(tokens), len(tokens) - 1, max_new_tokens) for tokens, max_new_tokens in call]
        scheduler = Scheduler(seqs, prefix_cache, limits)
        while scheduler.waiting or scheduler.running:
            chunks = scheduler.schedule()
            assert (
                0 < sum(len(chunk.tokens) for chunk in chunks) <= max(limits.max_tokens, limits.max_decode_tokens or 0)
            )
            assert sum(chunk.num_logits for chunk in chunks) <= limits.max_logits and len(chunks) <= limits.max_seqs
            fed = [(*chunk.seq.tokens[: chunk.start], *chunk.tokens) for chunk in chunks]
            for chunk, tokens in zip(chunks, fed, strict=True):
                kv_cache |= {chunk.slots[at]: tokens[: at + 1] for at in range(chunk.start, chunk.end)}
            for chunk, tokens in zip(chunks, fed, strict=True):
                assert all(kv_cache[slot] == tokens[: at + 1] for at, slot in enumerate(chunk.slots))
                seq = chunk.seq
                while chunk.num_logits and not seq.finished and tuple(seq.tokens) == tokens[: len(seq.tokens)]:
                    seq.append(len(seq.tokens) % 3 % 2)
                    seq.finished = not seq.remaining_tokens
            scheduler.postprocess(chunks)
        assert all(seq.finished for seq in seqs)
        assert prefix_cache.num_available == size - 1 and 0 not in kv_cache
