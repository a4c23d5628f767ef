"""What the harness needs to know of a backend, without importing its library."""

from typing import NamedTuple


class Traits(NamedTuple):
    written: str = "array operations"  # how its kernels are written, in a few words
    compiles: bool = False  # whether its first calls compile, so that it needs time to warm up
    threaded: bool = True  # whether it can use several cores
    devices: tuple[str, ...] = ("cpu",)  # the kinds that it is meant for: cpu, cuda
    interpreted: bool = False  # whether Python handles each element, which limits it to small data
    clustered: bool = False  # whether its passes run on a Dask cluster
    copies: int = 0  # how many times the data's size it adds by holding it
    tunes: str = ""  # if it is hand-tuned: the backend that uses its library in the ordinary way
    on_request: bool = False  # whether it is so slow to start that it runs only when asked for


PYTHON = Traits("plain Python loops", threaded=False, interpreted=True, copies=12)
NUMPY = Traits("vectorised numpy")
NUMBA = Traits("hand-vectorised Numba kernels", compiles=True, tunes="numba-loops")
NUMBA_LOOPS = Traits("plain @njit loops, with prange", compiles=True)
JAX = Traits("autograd, compiled whole by XLA", compiles=True, devices=("cpu", "cuda"), copies=1)
TORCH = Traits("eager autograd", compiles=True, devices=("cpu", "cuda"))
TORCH_COMPILE = TORCH._replace(written="autograd under torch.compile", on_request=True)
TRITON = Traits("fused Triton kernels", compiles=True, devices=("cuda",), tunes="torch")
DASK = Traits("the CPU kernels in Dask's workers", compiles=True, threaded=False, clustered=True)
