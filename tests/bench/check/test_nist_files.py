import pytest

from linbench import InputError
from linbench.bench.check import judge, nist

SQUARES = """\
Data:          1 Response Variable (y)
               4 Observations
Model:         3 Parameters (B0,B1,B2)
     Parameter         Estimate             of Estimate
        B0       1.00000000000000         0.0
        B1      -0.200000000000000E+01    0.0
        B2       3.00000000000000         0.0
Data:     y     x
          1     0
          2     1
          9     2
         22     3
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_file_gives_its_model_data_and_answer(tmp_path, ending):
    (tmp_path / "Squares.dat").write_text(SQUARES, newline=ending)
    (problem,) = nist.read_folder(tmp_path)
    assert (problem.name, problem.options) == ("NIST Squares", {"degree": 2})
    assert problem.certified.tolist() == problem.solution.theta.tolist() == [1, -2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lacks the certified values"),
        (SQUARES.replace("         22     3\n", ""), "states 4 observations but holds 3"),
        (SQUARES.replace("B2  ", "--  "), "states 3 parameters but holds 2"),
        (SQUARES.replace("22     3", "22"), "each row of data must hold y, x"),
        (SQUARES.replace("22", "nan"), "not finite"),
        (SQUARES.replace("22", "many"), "many"),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "Bad.dat").write_text(text)
    with pytest.raises(InputError, match=f"Bad.dat.*{cause}"):
        nist.read_folder(tmp_path)


def test_a_folder_without_files_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"no \.dat files"):
        nist.read_folder(tmp_path)
    with pytest.raises(InputError, match="needs a folder"):
        nist.read_folder(tmp_path / "absent")


def test_exact_solves_reach_the_limit_for_float64_input(shared_data):
    limits = {"Norris": 14.1, "Pontius": 13.5, "NoInt1": 14.7, "Filip": 14.0, "Longley": 14.6}
    limits["Wampler2"] = 13.2
    problems = nist.read_folder(shared_data / "nist")
    assert len(problems) == 11
    for problem in problems:
        digits = judge.correct_digits(problem, problem.solution.theta)
        assert digits == pytest.approx(limits.get(problem.name[5:], 15), abs=0.06), problem.name
