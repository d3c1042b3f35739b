"""How long a run will take, from a few updates and a batch of replay on this machine."""

from ontal_bench.experiments.fitting import training_set, untrained_model
from ontal_bench.experiments.weights import WEIGHTS_FILE
from ontal_bench.hardware import choose_device, choose_dtype
from ontal_bench.speed.measure import replayer, seconds_per_update, timed
from ontal_bench.tables.reproduce import Work

TRIAL_S = 0.15


class Estimator:
    """A rough figure: it counts the first stage and the test videos, and times each model once for all folds."""

    def __init__(self) -> None:
        self._costs: dict[object, tuple[float, float]] = {}

    def seconds(self, group: list[Work]) -> float:
        job = group[0].job
        if job.out not in self._costs:
            recipe, device = job.recipe, choose_device(group[0].device)
            model, video = untrained_model(recipe.entry, recipe.config, job.split, seed=0).to(device), job.split.test[0]
            replay = replayer(model.compute_in(choose_dtype(recipe.precision)), video.clock.rate_hz)
            features = video.read(slice(model.replay_steps))
            step_s = timed(lambda: replay(features), TRIAL_S, device, min_calls=1).mean() / len(features)
            data = training_set(model.compute_in(choose_dtype("fp32")), job.split)
            stage, update_s = seconds_per_update(model, data, TRIAL_S, recipe.precision)
            self._costs[job.out] = stage.updates * update_s, float(step_s)
        training_s, step_s = self._costs[job.out]
        streaming_s = step_s * sum(video.num_steps for video in job.split.test) * len(group)
        return streaming_s + (0 if (job.folder / WEIGHTS_FILE).exists() else training_s)
