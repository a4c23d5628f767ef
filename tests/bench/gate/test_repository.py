import json
import sys

import pytest

from linbench import InputError
from linbench.bench.gate.checkout import Checkout, installed_copies
from linbench.bench.gate.repository import Repository
from linbench.bench.run.worker import Raised, Worker


def test_a_checkout_is_whole_and_leaves_the_repository_as_it_was(project, tmp_path):
    inner = type(project)(tmp_path / "inner")
    inner.write("lib.py", "old")
    inner.commit()
    project.git("submodule", "add", str(inner.root), "vendor")
    project.write("a/b c.py", "old")
    project.write(".gitattributes", "a export-ignore")
    first = project.commit()
    project.write("vendor/lib.py", "new")
    project.write("a/b c.py", "staged")
    project.git("add", "a")
    project.git("config", "core.splitIndex", "true")
    project.write(".git/hooks/post-index-change", "#!/bin/sh\ntouch hooked")
    (project.root / ".git/hooks/post-index-change").chmod(0o755)
    state, repository = project.state(), Repository.holding([])
    repository.check_out(repository.commit(first).id, tmp_path / "aside")
    files = "a/b c.py", "vendor/lib.py"
    assert [(tmp_path / "aside" / name).read_text() for name in files] == ["old", "old"]
    assert project.state() == state


def test_a_span_has_both_ends_and_a_merge_as_one_commit(project):
    first = project.commit("First")
    project.git("checkout", "-b", "topic")
    project.commit("Aside")
    project.git("checkout", "-")
    project.commit("Second")
    project.git("merge", "--no-gpg-sign", "topic", "-m", "Merge")
    repository = Repository.holding([])
    assert [one.subject for one in repository.commits(f"{first}..")] == ["First", "Second", "Merge"]
    for span in ("HEAD", "..HEAD", f"{first}...HEAD", f"HEAD..{first}", "topic..HEAD^", "a..HEAD"):
        with pytest.raises(InputError):
            repository.commits(span)
    for revision in ("", "--all", "HEAD^..HEAD", "^HEAD", "HEAD^{tree}"):
        with pytest.raises(InputError, match="has no commit"):
            repository.commit(revision)


def value_in(checkout, folder, module):
    with Worker() as worker:
        worker.call(checkout.enter, timeout=60)
        code = f"__import__('sys').path.insert(0, {str(folder)!r}) or __import__('pkgutil')"
        return worker.call(eval, f"({code}).resolve_name('{module}:VALUE')", {}, timeout=60)


@pytest.mark.parametrize(
    ("old", "new", "module"),
    [
        ("m.py", "m.py", "m"),
        ("m.py", "m/__init__.py", "m"),
        ("m/__init__.py", "m.py", "m"),
        ("space/gone.py", "space/other.py", "space.gone"),
    ],
)
def test_a_path_into_the_working_tree_imports_the_revision(project, tmp_path, old, new, module):
    project.write(f"src/{new}", "VALUE = 'new'")
    project.write(f"../aside/src/{old}", "VALUE = 'old'")
    checkout = Checkout(project.root, tmp_path / "aside", "abc")
    assert value_in(checkout, project.root / "src", module) == "old"


def test_nothing_stands_in_for_what_the_revision_lacks(project, tmp_path, monkeypatch):
    project.write("built/m.py", "VALUE = 'new'")
    with pytest.raises(Raised, match=r"abc has no built/m\.py"):
        value_in(Checkout(project.root, tmp_path / "aside", "abc"), project.root / "built", "m")

    packages = project.root / ".venv/site-packages"
    for name, origin in (("own", project.root), ("theirs", tmp_path)):
        project.write(packages / f"{name}.py", "VALUE = 'installed'")
        about = packages / f"{name}-1.dist-info"
        project.write(about / "METADATA", f"Name: {name}\nVersion: 1")
        project.write(about / "top_level.txt", name)
        project.write(about / "direct_url.json", json.dumps({"url": origin.as_uri()}))
    monkeypatch.setattr(sys, "path", [str(packages)])
    checkout = Checkout(project.root, tmp_path / "aside", "abc", installed_copies(project.root))
    monkeypatch.undo()
    assert value_in(checkout, packages, "theirs") == "installed"
    with pytest.raises(Raised, match="installed as a copy"):
        value_in(checkout, packages, "own")


def test_an_installed_release_of_the_project_is_a_copy(project):
    project.write("src/joblib/__init__.py", "")
    assert not installed_copies(project.root)
    project.write("pyproject.toml", "")
    assert installed_copies(project.root) == {"joblib"}


def test_the_root_is_found_from_a_hook(project, monkeypatch):
    project.solver("inner/mine.py")
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    assert Repository.holding([project.root / "inner/mine.py"]).root == project.root
