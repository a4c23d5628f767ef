import os
from pathlib import Path

import linbench
from linbench.bench.sessions import provenance


def test_the_fingerprint_covers_every_module_that_a_timing_can_run():
    packages = linbench.backends, linbench.model, linbench.bench
    modules = {
        Path(folder, name)
        for package in packages
        for folder, _, names in os.walk(package.__path__[0])
        for name in names
        if name.endswith(".py")
    }
    assert max(len(module.parts) for module in modules) > min(len(one.parts) for one in modules)
    assert set(provenance.source_files([])) == modules
