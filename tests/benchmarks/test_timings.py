"""Timings, outside the default run: `pytest tests/benchmarks`. Nothing here fails for being slow."""

import resource
import tracemalloc

import numpy as np
import pytest
from helpers import write_annotations, write_predictions

from ontal_bench import evaluate
from ontal_bench.datasets.catalog import find_dataset
from ontal_bench.datasets.splits import load_split
from ontal_bench.experiments.fitting import briefly_trained
from ontal_bench.hardware import choose_device
from ontal_bench.registry.entries import find_method


def test_scoring_rc3d(benchmark, formats, data_root):
    files = data_root / "thumos14" / "thumos14_v2.json", formats / "predictions" / "rc3d_results.json"
    assert benchmark(evaluate, *files)["counts"]["detections"] == 30_481


@pytest.mark.parametrize("detections", [30_000, 300_000])
@pytest.mark.parametrize("online", [False, True])
def test_scoring_ten_times_the_detections(benchmark, tmp_path, detections, online):
    """The detections crowd around the same 3,000 instances, which is the hard way to have more."""
    rng = np.random.default_rng(0)
    starts = rng.uniform(0, 200, 3000)
    truth = [(f"v{i % 200}", f"c{i % 200 % 20}", start, start + rng.uniform(1, 8)) for i, start in enumerate(starts)]
    rows = [
        (video, label, start + early, end + late, rng.random(), *[end + rng.uniform(0, 6)] * online)
        for (video, label, start, end), (early, late) in zip(
            truth * (detections // len(truth)), rng.normal(0, 1, (detections, 2)), strict=True
        )
    ]
    files = write_annotations(tmp_path / "a.json", truth), write_predictions(tmp_path / "p.json", rows)
    result = benchmark.pedantic(evaluate, files, rounds=3, warmup_rounds=1)
    tracemalloc.start()
    evaluate(*files)
    print(f"peak memory: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
    tracemalloc.stop()
    assert result["counts"]["detections"] == detections


def test_a_stream_of_a_million_steps(benchmark):
    """Each round is 50,000 more steps of one stream."""
    entry, split = find_method("matr"), load_split(find_dataset("demo"))
    model = briefly_trained(entry, entry.preset_config("small", "demo"), split, choose_device("cpu"), 1000)
    features = np.resize(np.concatenate([video.read(slice(None)) for video in split.test]), (50_000, 32))
    stream, peaks_mib = model.open_stream(4), []

    def more_steps():
        assert stream.replay(features)
        peaks_mib.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)

    benchmark.pedantic(more_steps, rounds=20)
    print("microseconds per step:", [round(20 * seconds) for seconds in benchmark.stats.stats.data])
    print("peak MiB:", peaks_mib)
