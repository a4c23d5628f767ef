import pytest

from linbench import InputError
from linbench.bench.gate.history import time_commits
from linbench.bench.gate.turns import Turns
from linbench.bench.report.history import summary
from linbench.bench.run.session import Interrupted


def test_it_names_the_commits_and_resumes(project, quick, monkeypatch):
    first = project.commit("Begin")
    project.solver()
    project.commit("Solve")
    project.solver(seconds=0.02)
    slowed = project.commit("Wait")
    project.solver(seconds=0.02, factor=0.9)
    broke = project.commit("Shrink")
    threshold, settings = quick.pop("threshold"), quick | {"contenders": "mine.py:fit"}
    timed, time = [], Turns.time

    def stopping_once(self, sides, *rest):
        timed.append(sides[-1].commit.subject)
        sessions = time(self, sides, *rest)
        if timed == ["Begin", "Solve", "Wait"]:
            raise KeyboardInterrupt
        return sessions

    def run(out=None, **more):
        given = settings | {"processes": 2} | more
        return time_commits(given, f"{first}..HEAD", None, threshold, out, print)

    monkeypatch.setattr(Turns, "time", stopping_once)
    with pytest.raises(Interrupted, match="resumes"):
        run()
    project.solver()  # the working tree is not what is timed
    history, out = run()
    assert timed == ["Begin", "Solve", "Wait", "Wait", "Shrink"]
    assert [point.outcome for point in history.points] == ["absent", "first", "slower", "broke"]
    said = summary(history)
    assert said[0].startswith(f"{slowed} (Wait) slowed fit")
    assert said[1].startswith(f"{broke} (Shrink) broke fit")
    with pytest.raises(InputError, match="the settings changed"):
        run(out, seed=1)


@pytest.mark.thorough
def test_the_command_writes_its_page(project, cli):
    project.solver()
    project.commit()
    project.solver(factor=0.9)
    broke = project.commit("<b>\x1b[2J")
    options = "HEAD^..HEAD --contender mine.py:fit --sizes 50x2 --processes 1 --out kept"
    done = cli("history", *options.split(), cwd=project.root)
    assert done.returncode == 1
    assert f"Failed: the code got worse at {broke}." in done.stdout
    assert "\x1b" not in done.stdout + done.stderr
    page = (project.root / "kept/history.html").read_text()
    assert all(text in page for text in ("Time, 50×2", "Correctness, 50×2", f"{broke} (&lt;b&gt;"))


def test_it_says_why_no_commit_has_a_time(project, quick):
    project.write("mine.py", "from generated import fit")
    project.commit()
    project.commit()
    threshold, settings = quick.pop("threshold"), quick | {"contenders": "mine.py:fit"}
    history, _ = time_commits(settings, "HEAD^..HEAD", None, threshold, None, print)
    assert history.outcome == "unsure"
    assert "No module named 'generated'" in summary(history)[0]
