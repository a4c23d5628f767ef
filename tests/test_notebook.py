import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[1] / "examples" / "your_own_code.ipynb"


def test_the_example_runs_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    # With no kernels installed in sight, the one that starts is this interpreter's.
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    notebook, folder = nbformat.read(NOTEBOOK, 4), tmp_path / "work"
    notebook.cells.append(nbformat.v4.new_code_cell("import sys; print(sys.prefix)"))
    folder.mkdir()
    NotebookClient(notebook, timeout=600).execute(cwd=folder)
    outputs = [one for cell in notebook.cells for one in cell.get("outputs", [])]
    report, table, change = (one.data for one in outputs if one.output_type == "execute_result")
    *_, wrong, prefix = (one.text for one in outputs if one.get("name") == "stdout")
    assert prefix.strip() == sys.prefix
    assert report["text/html"].startswith("<iframe")
    assert "by_normal_equations" in report["text/plain"]
    assert table["text/html"].count("<td>ok</td>") == 6
    assert wrong == "False intercept last\n"
    assert "**SLOWER**" in change["text/markdown"]
    assert not any(folder.iterdir())
