import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Triton reads this when it is imported. With no GPU, its kernels run in its interpreter.
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"

# Tests that want a child to compile for them turn it on.
os.environ["LINBENCH_BACKGROUND_COMPILE"] = "0"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Other people's data sets, which live beside the checkout and never in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture
def ctrl_c():
    """SIGINT raises KeyboardInterrupt, even where the tests were started with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def cli(tmp_path):
    """Runs the real command line in an empty folder."""

    def run(*arguments, env=None, **options):
        return subprocess.run(
            [sys.executable, "-m", "linbench", *map(str, arguments)],
            **{"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 600, **options},
            env={**os.environ, "TRITON_INTERPRET": "0", **(env or {})},
        )

    return run
