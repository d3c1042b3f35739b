import os
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import call_cli, write_dataset
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

REAL_DATA = os.environ.get("ONTAL_DATA")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Tests see neither the user's cache nor their data root, and write nothing into the checkout."""
    monkeypatch.setenv("ONTAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ONTAL_DATA", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data_root(pytestconfig):
    if not REAL_DATA:
        pytest.skip("needs ONTAL_DATA")
    return (pytestconfig.invocation_params.dir / REAL_DATA).resolve()


@pytest.fixture(scope="session")
def formats(data_root):
    """Other projects' annotation and prediction files, in a folder beside the data root."""
    if not (folder := data_root.parent / "formats").is_dir():
        pytest.skip("needs a formats/ folder beside ONTAL_DATA")
    return Path(folder)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture
def cli(capsys):
    return partial(call_cli, capsys)


@pytest.fixture
def own_dataset(tmp_path):
    return write_dataset(tmp_path / "mine")


@pytest.fixture
def registry():
    """Undoes what a test registers."""
    from ontal_bench.registry import engine

    before = engine.registered()
    yield
    engine._REGISTRY.module_dict.clear()
    engine._REGISTRY.module_dict.update(before)
