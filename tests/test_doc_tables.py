"""The writer of the docs' measured tables, and the places that it writes to."""

import re
import runpy
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

ROOT = Path(__file__).resolve().parents[1]
PEERS = ROOT / "tests" / "benchmarks" / "peers"
pages = runpy.run_path(str(PEERS / "pages.py"))
NAMES = ["fit", "fit-other-shapes", "sgd"]
tables = st.text("ab|\\1×\n", max_size=8)


def page(bodies):
    return "".join(f"## {name}\n<!-- {name} -->\n{bodies[name]}<!-- end -->\n" for name in NAMES)


@given(st.fixed_dictionaries(dict.fromkeys(NAMES, tables)), st.sampled_from(NAMES), tables)
@example(dict.fromkeys(NAMES, ""), "fit", "| a |")
def test_a_table_replaces_its_own_section_and_nothing_else(bodies, name, text):
    assert pages["with_section"](page(bodies), name, text) == page(bodies | {name: text + "\n"})


@pytest.mark.parametrize("text", ["<!-- fit -->\n", "<!-- fit -->\n<!-- sgd -->\n<!-- end -->"])
def test_a_section_without_an_end_is_refused(text):
    with pytest.raises(ValueError, match="of its own"):
        pages["with_section"](text, "fit", "| a |")


def test_every_benchmark_has_a_place_that_holds_one_table_at_most():
    names = re.findall(r'"([\w-]+)": \w+\.\w+', (PEERS / "__main__.py").read_text())
    assert {"fit", "commands", "dask"} < set(names)
    for name in names:
        text = pages["page_of"](ROOT / "docs", name).read_text(encoding="utf-8")
        section = text.partition(f"<!-- {name} -->")[2].partition("<!-- end -->")[0]
        assert section.count("\n| --- |") <= 1, name
