import re
from pathlib import Path

import pytest

PLANTED = Path(__file__).with_name("planted_functions.py")


def row(output, label):
    return next(line for line in output.splitlines() if line.startswith(label))[
        len(label) :
    ].split()


def test_every_solver_of_a_sound_backend_passes(cli):
    done = cli("check", "--backends", "numpy")
    assert done.returncode == 0, done.stdout + done.stderr
    for solver in ["direct", "gd", "sgd", "momentum", "adam", "cg", "cd", "cd-gram"]:
        assert row(done.stdout, f"{solver} ") == ["numpy"]
    assert float(*row(done.stdout, "collinear")) >= 11
    assert re.search(r"^(\d+) of \1 results are right\.$", done.stdout, re.MULTILINE)


def test_a_sound_contender_is_checked_alone_and_its_printing_is_kept_out(cli):
    done = cli("check", "--contender", f"{PLANTED}:chatters")
    assert done.returncode == 0, done.stdout + done.stderr
    assert row(done.stdout, "problem") == ["chatters"]
    assert "chatter\n" not in done.stdout + done.stderr
    assert "chatters printed text" in done.stderr


@pytest.mark.parametrize(
    ("form", "shown"), [([], r"\x1b[2J<b>floats"), (["--markdown"], r"\\x1b\[2J\<b\>floats")]
)
def test_a_contenders_fault_fails_the_check_and_its_words_stay_text(cli, form, shown):
    done = cli("check", "--contender", f"{PLANTED}:raises", *form)
    assert done.returncode == 1
    assert "raises fails on integers" in done.stdout
    assert shown in done.stdout and "\x1b" not in done.stdout


def test_a_peers_wrong_answer_is_shown_and_passes(cli):
    done = cli("check", "--backends", "numpy,numpy-lstsq", "--solvers", "direct")
    assert done.returncode == 0, done.stdout + done.stderr
    ours, theirs = row(done.stdout, "offsets")
    assert float(ours) >= 11 and theirs.endswith("!")
    assert "numpy-lstsq fails on columns far from zero" in done.stdout


def test_nist_files_join_the_markdown_table(cli, shared_data):
    arguments = ["--backends", "numpy", "--solvers", "auto", "--contender", f"{PLANTED}:sound"]
    done = cli("check", *arguments, "--nist", shared_data / "nist", "--markdown", "--no-built-in")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("| auto | sound | numpy |\n|---|--:|--:|\n")
    rows = re.findall(r"^\| NIST (\w+) \| (\S+) \| (\S+) \|$", done.stdout, re.MULTILINE)
    assert len(rows) == 11 and all(float(ours) >= 13 for _, _, ours in rows)
    assert "22 of 22 results" in done.stdout


def test_problems_and_a_tolerance_can_be_chosen(cli):
    chosen = (
        "--problems",
        "ordinary,one feature,many-rows",
        "--backends=numpy",
        "--solvers=direct,gd",
    )
    arguments = "check", *chosen, "--contender", f"{PLANTED}:single_precision"
    strict, loose = cli(*arguments), cli(*arguments, "--tolerance=1e-4")
    assert strict.returncode == 1 and "float32: it computes in single" in strict.stdout
    assert loose.returncode == 0, loose.stdout
    assert (
        len(row(loose.stdout.partition("direct")[2], "many rows")) == 2
        and "offsets" not in loose.stdout
    )


def test_a_file_that_cannot_be_run_is_a_fault(cli, tmp_path):
    (tmp_path / "mine.py").write_text("def fit(X, y:\n")
    done = cli("check", "--contender", "mine.py:fit")
    assert done.returncode == 1
    assert "fit could not be loaded: raised SyntaxError" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--backends", "numpie"], "unknown backend 'numpie'"),
        (["--backends", ","], "at least one name"),
        (["--backends", "sklearn-lasso"], "only penalised"),
        (["--backends", "numpy", "--device", "cuda"], "cuda"),
        (["--solvers", "newton"], "unknown solver 'newton'"),
        (["--device", "gpu"], "unknown device"),
        (["--no-built-in"], "give --nist"),
        (["--timeout", "0"], "--timeout"),
        (["--tolerance", "1"], "between 0 and 1"),
        (["--problems", "ordinery"], "did you mean ordinary"),
        (["--problems", "weights", "--contender", f"{PLANTED}:sound"], "takes none of the options"),
        (["--nist", "absent"], "needs a folder"),
        (["--contender", "absent.py:fit"], "does not exist"),
        (["--contender", f"{PLANTED}:absent"], "no function named 'absent'"),
    ],
)
def test_bad_usage_names_its_cause(cli, arguments, cause):
    done = cli("check", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_a_gpu_that_is_not_there_is_an_error_not_a_pass(cli):
    done = cli("check", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stdout) == (2, "")
    assert "torch was not checked" in done.stderr
