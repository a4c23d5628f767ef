import subprocess
import sys

SCRIPT = """
import sys
from linbench.model.workflow.analysis import fit_table
from linbench.model.workflow.document import as_document
from linbench.model.workflow.request import FitRequest

request = FitRequest({}, {"degree": [1, 2]}, folds=3)
document = as_document(fit_table(["t.csv"], {"target": "y"}, request))
print(document["degree"], round(document["coef"]["x^2"], 9), "linbench.cli" in sys.modules)
"""


def test_python_callers_get_the_commands_work_without_the_command(tmp_path):
    (tmp_path / "t.csv").write_text("y,x\n" + "".join(f"{3 * x * x},{x}\n" for x in range(12)))
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("2 3.0 False\n", "")
