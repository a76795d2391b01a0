"""Significance tests and confidence intervals for scores and for the differences between them.

They stay exact or conservative when a run is small, when few items change, and when all changes are equal. A flip is
one item going from right to wrong, or from wrong to right.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

POWER = 0.8
# Below this p-value, the Fourier transform in `permutation_test` returns only rounding error.
SMALLEST_P = 1e-12
quantile = NormalDist().inv_cdf
Z95 = quantile(0.975)


@dataclass(frozen=True)
class Significance:
    """The result of testing the difference between two runs' scores."""

    # These are the ends of the difference's 95% confidence interval.
    low: float
    high: float
    # These are the one-sided p-values for a fall and for a rise.
    p_lower: float
    p_higher: float
    variance: float
    # This is how far the score moves when one item flips.
    flip_effect: float
    size: int

    def detectable(self, level: float) -> float:
        """Returns an estimate of the smallest true drop that a test at `level` finds four times in five."""
        # The flips that make up the drop add to the variance, so drop² = z² (variance + drop * flip_effect).
        z_squared = (quantile(1 - level) + quantile(POWER)) ** 2
        return z_squared * self.flip_effect / 2 + math.sqrt(
            (z_squared * self.flip_effect / 2) ** 2 + z_squared * self.variance
        )

    def size_for(self, drop: float, level: float) -> int:
        """Returns an estimate of how many items a test at `level` needs to find `drop` four times in five."""
        z_squared = (quantile(1 - level) + quantile(POWER)) ** 2
        growth = z_squared * (self.variance / drop + self.flip_effect) / drop
        return math.ceil(min(self.size * growth, 1e15))


def permutation_test(changes: np.ndarray) -> tuple[float, float]:
    """Returns the one-sided p-values of a paired permutation test, for a fall and for a rise.

    They are the probabilities that the changes sum to so little, and to so much, if each item's two results are swapped
    at random. The distribution is computed, not sampled. For right-or-wrong items this is McNemar's exact test.
    """
    changes = changes[changes != 0]
    if not changes.size:
        return 1.0, 1.0
    # The magnitudes are rounded so that all sums lie on a small grid. The test stays exact, because the rounding
    # ignores the signs. Each rounding error is carried to the next magnitude, so that many equal ones are not all
    # rounded the same way.
    changes = changes[np.argsort(np.abs(changes), kind="stable")]
    sizes = np.abs(changes / changes[-1])
    resolution = max(16, 512 // math.isqrt(len(sizes)))
    steps = np.diff(np.rint(np.cumsum(resolution * sizes / np.sqrt(np.mean(sizes**2)))), prepend=0).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    total_steps, observed = int(steps.sum()), int(steps[changes > 0].sum())
    # The grid wraps around beyond eight standard deviations.
    length = 2 ** math.ceil(math.log2(min(total_steps, 8 * math.sqrt(steps @ steps)) + 2))
    angles = np.pi * np.arange(length // 2 + 1) / length
    spectrum = np.ones(len(angles))
    for step, count in zip(*np.unique(steps, return_counts=True), strict=True):
        spectrum *= np.cos(angles * step) ** count
    sums = np.arange(length) + max((total_steps - length) // 2, 0)
    probabilities = np.fft.irfft(spectrum * np.exp(-1j * angles * total_steps), length)[sums % length]
    lower, higher = np.clip(
        [probabilities[sums <= observed].sum(), probabilities[sums >= observed].sum()], SMALLEST_P, 1
    )
    return float(lower), float(higher)


def paired(difference: float, changes: np.ndarray, errors: np.ndarray, flip_effect: float) -> Significance:
    """Returns the significance of a difference on the same items. `changes` and `errors` are as in `pairing.Pairing`.

    The interval is Bonett and Price's. It adds one flip in each direction, so that it never shrinks to a point.
    """
    size, variance = len(changes), float(errors @ errors)
    shrink = size / (size + 2)
    margin = Z95 * shrink * math.sqrt(variance + 2 * flip_effect**2 + 2 * difference**2 / size / (size + 2))
    low, high = min(difference * shrink - margin, difference), max(difference * shrink + margin, difference)
    return Significance(low, high, *permutation_test(changes), variance, flip_effect, size)


def unpaired(before: tuple[float, float], after: tuple[float, float], size: int, fraction: bool) -> Significance:
    """Returns the significance of the difference between two (value, standard error) pairs, by Welch's test.

    Fractions get Agresti and Caffo's adjustment.
    """
    from scipy.special import stdtr

    difference = centre = after[0] - before[0]
    variances = [stderr * stderr for _, stderr in (before, after)]
    if fraction:
        # Each run gets one more right and one more wrong item, so that a score of 0 or 1 still has an error.
        centre = difference * size / (size + 2)
        for n, (value, _) in enumerate((before, after)):
            squares = variances[n] * size * (size - 1) + size * value**2 + 1
            variances[n] = max(squares / (size + 2) - ((size * value + 1) / (size + 2)) ** 2, 0) / (size + 2)
    variance = sum(variances)
    degrees_of_freedom = max(size - 1, 1) / (sum((each / variance) ** 2 for each in variances) if variance else 1)
    statistic = centre / math.sqrt(variance) if variance else math.copysign(math.inf, centre) if centre else 0.0
    margin = _t95(degrees_of_freedom) * math.sqrt(variance)
    # The p-value cannot be smaller than the probability that all items move in the same direction by chance.
    lower, higher = (max(float(stdtr(degrees_of_freedom, t)), 0.5**size, SMALLEST_P) for t in (statistic, -statistic))
    low, high = min(centre - margin, difference), max(centre + margin, difference)
    return Significance(low, high, lower, higher, variance, 0.0, size)


def _t95(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(max(degrees_of_freedom, 1), 0.975))


def min_testable_size(sizes: Sequence[int], level: float) -> float:
    """Returns the fewest items that a score needs to be tested, given the sizes of all scores.

    A smaller score could never fail, and counting it in Holm's adjustment would only weaken the other tests.
    """
    min_size, count = math.inf, 0
    for size, times in sorted(Counter(sizes).items(), reverse=True):
        count += times
        if 0.5**size > level / count:
            break
        min_size = size
    return min_size


def holm(p_values: Sequence[float]) -> list[float]:
    """Returns Holm's adjusted p-values. Rejecting at a level then errs anywhere with at most that probability."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = min(max(highest, p_values[index] * (len(p_values) - rank)), 1.0)
    return adjusted


def score_interval(value: float, stderr: float | None, size: int, fraction: bool) -> tuple[float, float] | None:
    """Returns the 95% interval of one score, or None for an unbounded score without a standard error.

    A fraction gets Wilson's interval, with the effective sample size that its standard error implies. Any other score
    gets Student's t interval.
    """
    if not fraction or not 0 <= value <= 1:
        margin = None if stderr is None else _t95(size - 1) * stderr
        return None if margin is None else (value - margin, value + margin)
    count = (value * (1 - value) / stderr**2 + 1) if stderr and stderr > 1e-9 and 0 < value < 1 else max(size, 1)
    # A few graded scores can agree by luck, so the error is never less than one item's weight.
    count = min(count, max(size, 1, value * (1 - value) * size**2))
    centre = (value + Z95**2 / (2 * count)) / (1 + Z95**2 / count)
    margin = Z95 * math.sqrt(value * (1 - value) / count + Z95**2 / (4 * count**2)) / (1 + Z95**2 / count)
    return max(centre - margin, 0.0), min(centre + margin, 1.0)
