"""Tells a large loss, which must not pass even where the run is too small to confirm it, from a stray flip."""

import math

from lm_eval_ext.analysis.findings import Tested
from lm_eval_ext.analysis.pairing import ROUNDING

# A loss is large if it exceeds this many points of a fraction, or this share of the baseline's value.
LARGE_DROP, LARGE_SHARE = 0.1, 0.5
# A loss on the whole run must amount to this many items, or touch that many and take this share of the value.
MIN_ITEMS_LOST, COLLAPSE_SHARE = 2, 0.8
# Any other row must lose more items than it would if this share of its items flipped by chance.
CHANCE_FLIP_RATE = 0.02


def is_large_loss(tested: Tested, level: float | None) -> bool:
    """Returns whether a finding lost much of its value, on more items than stray flips explain.

    `level` is the probability with which stray flips may pass for such a loss. It is None for a finding on the run as
    a whole, which is not one of many.
    """
    finding, significance, fraction = tested
    baseline = abs(finding.baseline or 0.0)
    at_stake = 1 - baseline if fraction and finding.higher_is_better is False else baseline
    if finding.drop <= min(LARGE_DROP if fraction else math.inf, LARGE_SHARE * at_stake) + ROUNDING:
        return False
    worse, better = (len(finding.worse), len(finding.better)) if finding.method == "paired" else (significance.size, 0)
    if finding.higher_is_better is None:
        worse, better = max(worse, better), min(worse, better)
    lost = min(worse, math.floor(finding.drop * significance.size + 1e-6)) if fraction else worse - better
    if level is None:
        collapsed = finding.method == "paired" and finding.drop > COLLAPSE_SHARE * at_stake
        return lost >= MIN_ITEMS_LOST or (collapsed and worse - better >= MIN_ITEMS_LOST)
    if lost < MIN_ITEMS_LOST:
        return False
    from scipy.special import bdtrc

    return bool(bdtrc(lost - 1, significance.size, CHANCE_FLIP_RATE) <= level)
