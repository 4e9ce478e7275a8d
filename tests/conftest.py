import gc
import json
import os
from pathlib import Path

import pytest

from tests import shortcuts
from tests.browser import browser  # noqa: F401 (a fixture)
from tests.scripted_server import scripted  # noqa: F401 (a fixture)

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests themselves run in parallel
gc.set_threshold(100_000)  # as the command does
shortcuts.parse_each_config_once()


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup():
    shortcuts.search_each_library_once()


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data in ../shared/data")
    return folder


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return request.param


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    from tests import tiny

    return tiny.save_model(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def trace_file(tmp_path_factory):
    from tests import tiny

    file = tmp_path_factory.mktemp("data") / "made_up.jsonl"
    file.write_text("".join(json.dumps(row) + "\n" for row in tiny.text_traces()))
    return file


@pytest.fixture(scope="session")
def tiny_settings(tiny_model, tmp_path_factory):
    """Keywords for `analyse`, with a cache that the tests share."""
    import cotstates

    shortcuts.fit_each_k_means_once()
    return {
        "model": cotstates.Model(name=str(tiny_model), dtype="float32"),
        "cache_dir": tmp_path_factory.mktemp("cache"),
        "tsne": False,
    }


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """An mlflow.db to copy, which is quicker than making one."""
    from cotstates.store.tracking import TrackingStore

    shortcuts.migrate_once()
    return TrackingStore(f"sqlite:///{tmp_path_factory.mktemp('empty')}/mlflow.db").database


@pytest.fixture
def project(tmp_path, tiny_model, trace_file):
    from tests.project import Project

    return Project(tmp_path, tiny_model, trace_file)


@pytest.fixture
def passes(monkeypatch):
    """Records each trace that the model reads or writes in this process."""
    from cotstates.llm import extraction, generate

    seen = {"read": 0, "written": 0}

    extract_batch, decoder = extraction._extract_batch, generate.Decoder

    def counting_reader(network, rows, *args):
        seen["read"] += len(rows)
        return extract_batch(network, rows, *args)

    def counting_decoder(network, batch, rows, **options):
        seen["written"] += len(rows)
        return decoder(network, batch, rows, **options)

    monkeypatch.setattr(extraction, "_extract_batch", counting_reader)
    monkeypatch.setattr(generate, "Decoder", counting_decoder)
    return seen
