import random
import statistics

import pytest

from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate

VALUES = [0.0, 1.0, 1.0, 0.25, 0.5]
STDERR = statistics.stdev(VALUES) / len(VALUES) ** 0.5


def test_a_plain_mean_has_the_usual_standard_error():
    found = estimate([Verdict(str(number), value) for number, value in enumerate(VALUES)])
    assert (found.value, found.stderr) == pytest.approx((0.55, STDERR))


def test_copies_of_an_item_add_no_certainty():
    copies = [Verdict(f"{n}/{copy}", value, item=str(n)) for n, value in enumerate(VALUES) for copy in range(5)]
    assert estimate(copies).stderr == pytest.approx(STDERR)


def test_parts_weigh_the_same_whatever_their_size():
    verdicts = [Verdict(str(n), float(n == 0), part="small" if n == 0 else "large") for n in range(10)]
    assert estimate(verdicts).value == 0.5


def test_parts_of_one_item_each_do_not_claim_certainty():
    verdicts = [Verdict(str(number), value, part=str(number)) for number, value in enumerate(VALUES)]
    assert estimate(verdicts).stderr == pytest.approx(STDERR)
    assert estimate(verdicts[:1]).stderr is None


def test_pooled_f1_has_the_spread_of_repeated_samples():
    draw = random.Random(0)

    def sample():
        counts = ({label: tuple(draw.choices(range(3), k=3)) for label in "ab"} for _ in range(100))
        return estimate([Verdict(str(number), 0.0, counts=found) for number, found in enumerate(counts)])

    estimates = [sample() for _ in range(300)]
    spread = statistics.stdev(found.value for found in estimates)
    assert statistics.mean(found.stderr for found in estimates) == pytest.approx(spread, rel=0.1)


def test_upstreams_pooled_figure_has_an_error_too():
    counts = [(1, 0, 0), (0, 1, 1), (2, 0, 1)]
    verdicts = [Verdict(str(c), 0.0, counts={"e": c}, metrics={"score_upstream": 0.6}) for c in counts]
    found = estimate(verdicts, "score_upstream")
    assert (found.value, found.stderr) == (0.6, estimate(verdicts).stderr)
    assert found.stderr > 0
