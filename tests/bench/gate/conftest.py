import subprocess

import pytest

# Sleeping is work of a known length, however busy the machine.
SOLVER = """
import time
import numpy as np

def fit(X, y):
    time.sleep({seconds})
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0] * {factor}
"""


class Project:
    def __init__(self, root):
        self.root = root
        root.mkdir()
        self.git("init")

    def git(self, *arguments):
        settings = ["user.name=a", "user.email=a@example.com", "protocol.file.allow=always"]
        command = ["git", *(word for one in settings for word in ("-c", one)), *arguments]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def solver(self, name="mine.py", seconds=0.0, factor=1):
        self.write(name, SOLVER.format(seconds=seconds, factor=factor))

    def commit(self, subject="Change"):
        self.git("add", "--all")
        self.git("commit", "--no-gpg-sign", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")[:7]

    def state(self):
        """Every file and folder, git's own too."""
        return {
            path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in self.root.rglob("*")
        }


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path / "project")
    monkeypatch.chdir(made.root)
    return made


@pytest.fixture
def quick(monkeypatch):
    """Settings for few, short processes, on a machine whose limits are not measured."""
    from linbench.bench.gate import turns
    from linbench.bench.sessions import machine, record

    here = record.Machine("Linux x86_64", 2, {"cpu": record.Device("Test CPU")})
    monkeypatch.setattr(machine, "measure", lambda device: here)
    monkeypatch.setattr(turns, "_ROUNDS", 8)
    return {"sizes": "50x2", "threads": 1, "threshold": 3}
