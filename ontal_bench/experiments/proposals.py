"""Which settings each trial of `tune` trains with."""

import zlib
from typing import Any

import numpy as np
import optuna

from ontal_bench.registry.search import SIZES, Range, as_settings

# Trials are proposed in rounds of fixed sizes, so that the number of workers cannot change them.
SPREAD_TRIALS = 7  # they follow the untuned preset, and with it make the first round
FIRST_ROUND_TRIALS = 1 + SPREAD_TRIALS
ROUND_TRIALS = 4


class Proposer:
    """An Optuna study of the settings that decide the weights. It keeps nothing: a seed repeats its proposals.

    The first round is a Latin hypercube, since so few random draws would leave out a size or half of a range.
    """

    def __init__(self, space: dict[str, Range], seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=SPREAD_TRIALS)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._space = space
        self._asked: dict[int, optuna.Trial] = {}

        spread = {key: _spread(key, one, seed) for key, one in space.items()}
        for index in range(SPREAD_TRIALS):
            self._study.enqueue_trial({key: values[index] for key, values in spread.items()})

    def ask(self, number: int) -> dict[str, Any]:
        """By dotted key. Trial 0 is the untuned preset."""
        if number == 0:
            return {}
        asked = self._study.ask()
        self._asked[number] = asked
        settings: dict[str, Any] = {}
        for key, one in self._space.items():
            if one.choices:  # by index, since a choice may be a list
                value = one.choices[asked.suggest_categorical(key, range(len(one.choices)))]
            else:
                drawn = asked.suggest_float(key, one.low, one.high, log=one.log)
                value = min(max(float(f"{drawn:.2g}"), one.low), one.high)
            settings |= as_settings(key, value)
        return settings

    def tell(self, number: int, score: float | None) -> None:
        if number in self._asked:
            self._study.tell(self._asked[number], score or 0)


def _spread(key: str, one: Range, seed: int) -> list[Any]:
    """For the first round: the index of each choice in turn, or a number from each equal part of the range.

    They depend on the key and the seed alone, so all methods try the very same values of the ranges that they share.
    """
    rng = np.random.default_rng([seed, zlib.crc32(key.encode())])
    if key == SIZES:  # as listed, so that a short search tries the cheap ones
        return [index % len(one.choices) for index in range(SPREAD_TRIALS)]
    if one.choices:
        indices = np.concatenate([rng.permutation(len(one.choices)) for _ in range(SPREAD_TRIALS)])
        return list(indices[:SPREAD_TRIALS].tolist())
    shares = (rng.permutation(SPREAD_TRIALS) + rng.random(SPREAD_TRIALS)) / SPREAD_TRIALS
    values = one.low * (one.high / one.low) ** shares if one.log else one.low + (one.high - one.low) * shares
    return list(values.tolist())
