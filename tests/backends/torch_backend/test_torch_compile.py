import numpy as np
import pytest

torch = pytest.importorskip("torch")

import linbench
from linbench.backends import registry
from linbench.bench import contract
from linbench.bench.run.settings import resolve


@pytest.mark.thorough
def test_compiled_steps_are_the_textbooks():
    torch._dynamo.utils.counters.clear()
    contract.CHECKS["gd_takes_the_textbook_steps"]("torch-compile")
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > 0


def test_it_runs_only_when_named_or_under_the_full_preset():
    assert "torch-compile" not in (*registry.gpu_backends(), *resolve({"device": "cuda"}).backends)
    assert "torch-compile" in resolve({"preset": "full"}).backends


@pytest.mark.thorough
def test_a_missing_compiler_is_named(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(23, 7)), random.normal(size=23)
    absent = {"cpp.cxx": (str(tmp_path / "c++"),), "force_disable_caches": True}
    with torch._inductor.config.patch(absent), pytest.raises(linbench.InputError, match=r"C\+\+"):
        linbench.fit(X, y, "gd", "torch-compile")
