"""How long a run will take, from a few updates and a batch of replay on this machine."""

from typing import NamedTuple

from ontal_bench.experiments.fitting import training_set, untrained_model
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.speed.stages import stage_costs
from ontal_bench.speed.timing import replayer, timed
from ontal_bench.tables.reproduce import Work

TRIAL_S = 0.15


class Costs(NamedTuple):
    training_s: float
    step_s: float


class Estimator:
    """A rough figure: it counts all stages and the test videos, and times each model once for all folds."""

    def __init__(self) -> None:
        self._costs: dict[object, Costs] = {}

    def seconds(self, group: list[Work]) -> float:
        job = group[0].job
        if job.out not in self._costs:
            self._costs[job.out] = _time_briefly(group[0])
        costs = self._costs[job.out]
        test_steps = sum(video.num_steps for video in job.split.test)
        streaming_s = costs.step_s * test_steps * len(group)
        return streaming_s if job.folder.weights.exists() else streaming_s + costs.training_s


def _time_briefly(work: Work) -> Costs:
    job = work.job
    precision = job.recipe.precision
    device = choose_device(work.device)
    model = untrained_model(job.recipe.entry, job.config, job.split, seed=0).to(device)

    video = job.split.test[0]
    model.compute_in(choose_dtype(precision))
    features = video.read(slice(model.replay_steps * model.pooling.steps))
    replay = replayer(model, video.clock.rate_hz)
    batch_s = timed(lambda: replay(features), TRIAL_S, device, min_calls=1).mean()

    data = training_set(model.compute_in(choose_dtype("fp32")), job.split)
    training_s = sum(cost.total_s for cost in stage_costs(model, data, TRIAL_S, precision))
    return Costs(training_s, step_s=float(batch_s) / len(features))
