"""`linbench compile`."""

import time
from typing import Annotated

import typer

from linbench.backends.solvers.catalog import SOLVERS


def command(
    solvers: Annotated[
        str, typer.Option(metavar="A,B", help=f"{', '.join(SOLVERS)} or all.")
    ] = "all",
    dtype: Annotated[
        str, typer.Option(metavar="A,B", help="float64 or float32, or a list of both.")
    ] = "float64",
) -> None:
    """Compile Numba's kernels now, on every core, so that later fits find them on disk."""
    from linbench.backends.numba_backend import cache_files
    from linbench.bench.run.settings import require_known
    from linbench.bench.sessions.machine import usable_cores
    from linbench.bench.sessions.record import DTYPES
    from linbench.model.warming.up_front import compile_kernels

    names, dtypes = ([one.strip() for one in text.split(",")] for text in (solvers, dtype))
    require_known("solver", names, [*SOLVERS, "all"])
    require_known("dtype", dtypes, DTYPES)
    began = time.perf_counter()
    count = compile_kernels(list(SOLVERS) if "all" in names else names, dtypes, usable_cores())
    if count:
        seconds = time.perf_counter() - began
        print(f"compiled {count} kernels in {seconds:.0f} s, into {cache_files.writable_home()}")
    else:
        print("the kernels were compiled already")
