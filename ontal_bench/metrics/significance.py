"""Whether two methods differ, and where a fresh seed of one lands, when both seeds and test videos are samples.

Seeds and videos are crossed, like the readers and cases of Obuchowski and Rockette's model. So the variance of the
difference is that over seeds plus that over videos, less their interaction, which each of the two includes.
docs/comparing.md describes the test, and how it behaves in simulation.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ontal_bench.files.segments import Floats

CONFIDENCE = 0.95
ROUNDING = 1e-9  # a smaller difference is none
# Where there is one seed, as a share of the variance over videos. This much covers all that a seed does to single
# videos, which the bootstrap sees. A seed that is better on all videos alike cannot be seen.
ASSUMED_SEED_VARIANCE = 0.5
Source = Literal["seeds", "folds", "videos"]


@dataclass(frozen=True)
class Sample:
    """One method's scores. The two samples of a test have the same folds and the same draws of videos."""

    scores: Floats  # (seeds, folds)
    draws: Floats | None  # (seeds, draws): the mean over folds on resampled videos; None if it cannot be resampled


@dataclass(frozen=True)
class Difference:
    """Without any source of noise that can be measured, there is no interval and no p-value."""

    value: float
    interval: tuple[float, float] | None
    p_value: float | None
    noise: tuple[Source, ...]  # what the interval and the p-value account for


class _Noise(NamedTuple):
    """An estimate of the variance of a mean."""

    variance: float
    degrees_of_freedom: float


def paired_test(ours: Sample, base: Sample, videos: int, same_weights: bool = False) -> Difference:
    """Our mean less that of `base`, with its interval and a two-sided p-value.

    `videos` is how many were resampled. With `same_weights`, the two differ only in decoding, and each of our seeds
    is paired with the seed in the same place of `base`.
    """
    difference = float(ours.scores.mean() - base.scores.mean())
    if abs(difference) < ROUNDING:
        difference = 0.0

    our_draws = base_draws = None
    if ours.draws is not None and base.draws is not None and videos > 1:
        centered = _centered_draws(np.concatenate([ours.draws, base.draws]), videos)
        our_draws, base_draws = np.split(centered, [len(ours.draws)])
    seed_means = [ours.scores.mean(axis=1), base.scores.mean(axis=1)]
    if same_weights:
        seed_means = [seed_means[0] - seed_means[1]]

    sources: dict[Source, _Noise] = {}
    if max(map(len, seed_means)) > 1:
        sources["seeds"] = _seed_noise(seed_means)
    elif ours.scores.shape[1] > 1:  # each fold is a training of its own, so their scatter includes that of seeds
        sources["folds"] = _noise_of_mean(ours.scores[0] - base.scores[0])
    estimates = list(sources.values())

    if our_draws is not None and base_draws is not None and our_draws.size:
        paired_draws = our_draws.mean(axis=0) - base_draws.mean(axis=0)
        sources["videos"] = _Noise(float(np.mean(paired_draws**2)), videos - 1)
        estimates.append(sources["videos"])
        if "seeds" in sources:
            interaction = _seed_noise([our_draws - base_draws] if same_weights else [our_draws, base_draws])
            videos_alone = _Noise(max(0.0, sources["videos"].variance - interaction.variance), videos - 1)
            estimates.append(_sum([sources["seeds"], videos_alone]))
    if not estimates:
        return Difference(difference, None, None, ())

    # Two or three seeds often agree by luck. The summed estimate then claims too many degrees of freedom, so the
    # test is never allowed to be surer than either source would make it alone.
    margin = max(map(_margin, estimates))
    p_value = max(_p_value(difference, estimate) for estimate in estimates)
    return Difference(difference, (difference - margin, difference + margin), p_value, tuple(sources))


def fresh_seed_margin(sample: Sample, videos: int) -> float | None:
    """Half the width of a 95% prediction interval around the sample's mean, for the score of one more seed.

    It holds the noise of the videos, that of the mean over seeds, and that of the fresh seed itself. None if the
    videos cannot be resampled.
    """
    if sample.draws is None or videos < 2:
        return None
    mean_draws = _centered_draws(sample.draws, videos).mean(axis=0)
    of_videos = _Noise(float(np.mean(mean_draws**2)), videos - 1)
    seed_means = sample.scores.mean(axis=1)
    if len(seed_means) == 1:
        return _margin(of_videos._replace(variance=of_videos.variance * (1 + 2 * ASSUMED_SEED_VARIANCE)))
    of_seeds = _seed_noise([seed_means, seed_means[:1]])  # of the difference between their mean and one seed
    # As in `paired_test`, seeds that agree by luck must not make it surer than either source would alone.
    return max(map(_margin, [_sum([of_seeds, of_videos]), of_seeds, of_videos]))


def _centered_draws(draws: Floats, videos: int) -> Floats:
    """Each seed's deviations from its own mean, (seeds, draws), in the draws where every seed has a score."""
    draws = draws[:, ~np.isnan(draws).any(axis=0)]
    if not draws.size:
        return draws
    small_sample_factor = math.sqrt(videos / (videos - 1))  # a bootstrap's variance is too low by its square
    return small_sample_factor * (draws - draws.mean(axis=1, keepdims=True))


def _seed_noise(groups: list[Floats]) -> _Noise:
    """Of the difference between the means of groups, whose first axis is seeds. At least one has several.

    A group with one seed is taken to be as noisy as the other.
    """
    measured = [group for group in groups if len(group) > 1]
    if len(measured) == len(groups):
        return _sum([_noise_of_mean(group) for group in groups])
    [group] = measured
    noise = _noise_of_mean(group)
    return _Noise(noise.variance * (1 + len(group)), noise.degrees_of_freedom)


def _noise_of_mean(values: Floats) -> _Noise:
    """Along the first axis, and averaged over any other."""
    return _Noise(float(values.var(axis=0, ddof=1).mean()) / len(values), len(values) - 1)


def _sum(parts: list[_Noise]) -> _Noise:
    """With Welch and Satterthwaite's degrees of freedom."""
    variance = sum(part.variance for part in parts)
    spread = sum(part.variance**2 / part.degrees_of_freedom for part in parts)
    return _Noise(variance, variance**2 / spread if spread else math.inf)


def _margin(noise: _Noise) -> float:
    if noise.variance < ROUNDING**2:
        return 0.0
    return float(stdtrit(noise.degrees_of_freedom, (1 + CONFIDENCE) / 2)) * math.sqrt(noise.variance)


def _p_value(difference: float, noise: _Noise) -> float:
    if noise.variance < ROUNDING**2:
        return 0.0 if difference else 1.0
    return 2 * float(stdtr(noise.degrees_of_freedom, -abs(difference) / math.sqrt(noise.variance)))
