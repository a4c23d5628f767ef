from types import SimpleNamespace

import psutil
import pytest

from linbench import system

HOST = 64_000
V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
V2 = "memory.max", "memory.current", ""


@pytest.fixture
def free_memory(tmp_path, monkeypatch):
    """`free_memory` on a made-up machine; a group is its limit, usage and cached files."""
    monkeypatch.setattr(system, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(system, "_CGROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=HOST))

    def measure(membership, version, groups):
        (tmp_path / "membership").write_text(membership)
        limit_file, usage_file, prefix = version
        for name, (limit, usage, cached) in groups.items():
            (tmp_path / name).mkdir(parents=True, exist_ok=True)
            (tmp_path / name / limit_file).write_text(f"{limit}\n")
            (tmp_path / name / usage_file).write_text(f"{usage}\n")
            (tmp_path / name / "memory.stat").write_text(
                f"anon 7\n{prefix}active_file {cached // 2}\n{prefix}inactive_file {cached // 2}\n"
            )
        return system.free_memory()

    return measure


@pytest.mark.parametrize(
    ("membership", "version", "groups", "expected"),
    [
        ("", V2, {}, HOST),
        ("0::/", V2, {"": ("max", 500, 0)}, HOST),
        ("0::/", V2, {"": (2000, 500, 0)}, 1500),
        ("0::/", V2, {"": (2000, 1900, 1000)}, 1100),
        ("0::/", V2, {"": (2000, 2100, 0)}, 0),
        ("0::/job/step", V2, {"job": (3000, 2000, 0), "job/step": ("max", 100, 0)}, 1000),
        ("0::/job", V2, {"job": (2 * HOST, 0, 0)}, HOST),
        ("4:memory:/job\n1:cpu:/\n0::/", V1, {"memory/job": (2000, 900, 400)}, 1500),
        ("4:cpu,memory:/docker/hidden", V1, {"memory": (2000, 500, 0)}, 1500),
        ("4:memory:/", V1, {"memory": (2**63 - 4096, 500, 0)}, HOST),
    ],
)
def test_free_memory_is_the_least_room_in_any_group(
    free_memory, membership, version, groups, expected
):
    assert free_memory(membership, version, groups) == expected


def test_free_memory_of_this_machine():
    assert 0 < system.free_memory() <= psutil.virtual_memory().total
