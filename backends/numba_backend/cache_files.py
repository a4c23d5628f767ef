"""Names in Numba's disk cache. Importing this does not import Numba."""

import hashlib
import os
from functools import cache
from pathlib import Path

_HERE = Path(__file__).parent
LOOP_OF_SOLVER = {
    "gd": "whole_epoch",
    "momentum": "whole_epoch",
    "adam": "whole_epoch",
    "sgd": "batch_epoch",
    "cd": "column_epoch",
    "cd-gram": "gram_epoch",
}


@cache
def source_digest() -> str:
    """Numba misses edits to a function's callees in other files, so names carry this."""
    shared = [_HERE.parent / name for name in ("data.py", "extended.py")]
    files = [*shared, *sorted(_HERE.glob("*.py")), *sorted(_HERE.parent.glob("solvers/*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


@cache
def is_cached(solver: str, dtype: str, few_rows: bool) -> bool:
    """Whether the last kernel that such a fit compiles was on disk when this was first asked."""
    label = "exact_product_parts" if few_rows and dtype == "float64" else "gram_parts"
    if solver in LOOP_OF_SOLVER:
        label = f"{LOOP_OF_SOLVER[solver]}_{dtype}"
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folders = [Path(chosen)] if chosen else [_HERE / "__pycache__", user_cache / "numba"]
    return any(any(folder.rglob(f"*.{label}_{source_digest()}_*.nbi")) for folder in folders)
