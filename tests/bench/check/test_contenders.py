import re
from pathlib import Path

import pytest

from linbench.bench.check import built_in, examiner, suite, summary

PLANTED = Path(__file__).with_name("planted_functions.py")


def examine(function, timeout=None):
    (findings,) = suite.run_check(contenders=[f"{PLANTED}:{function}"], timeout=timeout)
    return findings


def faults_by_problem(findings):
    return {each.problem: each.verdict.fault for each in findings.results if each.verdict.fault}


@pytest.mark.parametrize(
    ("function", "problem", "fault"),
    [
        ("column_zero", "ordinary", r"is \S+, not"),
        ("x_for_y", "ordinary", "the intercept is"),
        ("split_intercept", "ordinary", "the intercept is"),
        ("shrunk", "ordinary", "relative error"),
        ("not_a_number", "ordinary", "NaN"),
        ("no_intercept", "ordinary", r"shape \(3,\).* 4 numbers"),
        ("single_precision", "offsets", "relative error"),
        ("overwrites", "ordinary", "^it changed its input$"),
    ],
)
def test_a_planted_fault_is_caught(function, problem, fault):
    findings = examine(function)
    assert re.search(fault, faults_by_problem(findings)[problem])
    assert summary.failed([findings]) == [function]


@pytest.mark.parametrize(
    ("function", "problem", "kind"),
    [("fixed_steps", "correlated", "many steps"), ("uncentred", "offsets", "far from zero")],
)
def test_the_kind_of_input_that_fails_is_named(function, problem, kind):
    findings = examine(function)
    faults = faults_by_problem(findings)
    assert problem in faults and "ordinary" not in faults
    assert kind in "\n".join(summary.faults(findings, [findings]))


@pytest.mark.parametrize(
    ("function", "timeout", "problem", "fault"),
    [
        ("raises", None, "int32", "raised TypeError"),
        ("crashes", None, "one feature", "crashed the interpreter"),
        ("hangs", 3, "one feature", "no answer within 3 s"),
    ],
)
def test_the_check_goes_on_after_a_call_fails(function, timeout, problem, fault):
    findings = examine(function, timeout)
    assert list(faults_by_problem(findings)) == [problem]
    assert fault in faults_by_problem(findings)[problem]
    assert len(findings.results) == sum(each.for_contenders for each in built_in.problems())


def test_a_function_that_is_never_right_has_one_fault():
    findings = examine("shrunk")
    sentence, rest = summary.faults(findings, [findings])
    assert sentence.startswith(
        "shrunk fails on ordinary data: wrong answer: every coefficient is 0.9"
    )
    assert rest.startswith("shrunk also fails on 11 hard problems")


def test_a_function_that_always_hangs_is_given_up_on():
    findings = examine("always_hangs", timeout=0.2)
    assert len(faults_by_problem(findings)) == len(findings.results) == examiner.MOST_TIMEOUTS
    assert "not tried" in findings.notes[0]
