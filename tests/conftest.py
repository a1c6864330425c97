import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from longdoc.base.host import TORCH_SWITCHES
from support import fork_server

# Two test processes share two cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    # xdist's workers inherit the variable, and so share one server.
    if fork_server.VARIABLE not in os.environ:
        stack = ExitStack()
        stack.enter_context(fork_server.running(TORCH_SWITCHES))
        config.add_cleanup(stack.close)


@pytest.fixture(autouse=True)
def precision_is_chosen_anew():
    """accelerate keeps the first choice for the life of a process."""
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real corpora are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from support.models import save_backbone

    return save_backbone(tmp_path_factory.mktemp("backbones") / "tiny-bert")


def pytest_collection_modifyitems(items):
    """The longest files first, so that no core is idle at the end."""
    place = {
        "test_smoke.py": 0,
        "test_workflow.py": 1,
        # A worker takes a second file at once, so the smoke test's is a short one.
        "test_metrics.py": 2,
        "test_resuming.py": 3,
        "test_compare.py": 3,
        "test_nothing_lost.py": 3,
        "test_training.py": 3,
    }
    items.sort(key=lambda item: place.get(item.path.name, 4))
