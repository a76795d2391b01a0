from hypothesis import given
from hypothesis import strategies as st

from lm_eval_ext.api import Prompt, Reply, drive, together


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), max_size=8), st.none() | st.integers(1, 4))
def test_every_conversation_gets_its_own_replies(shapes, window):
    waves = []

    def talk(number, widths):
        heard = []
        for turn, width in enumerate(widths):
            replies = yield [Prompt(f"{number}/{turn}/{copy}") for copy in range(width)]
            heard += [reply.text for reply in replies]
        return heard

    def echo(prompts):
        waves.append({prompt.content.partition("/")[0] for prompt in prompts})
        return [Reply(prompt.content) for prompt in prompts]

    heard = drive(together((talk(*entry) for entry in enumerate(shapes)), window), echo)
    assert heard == [
        [f"{number}/{turn}/{copy}" for turn, width in enumerate(widths) for copy in range(width)]
        for number, widths in enumerate(shapes)
    ]
    if window:
        assert all(len(wave) <= window for wave in waves)
    else:
        assert len(waves) == max(map(len, shapes), default=0)
