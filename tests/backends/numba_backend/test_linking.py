"""Compiling a kernel whole leaves Numba as the caller's own functions expect it."""

import gc

import numpy as np
import pytest
from numba import njit, types
from numba.core.errors import TypingError

from linbench.backends.numba_backend.compiling import callable_from_numba, compile_checked


@callable_from_numba
def checked_root(value):
    if value < 0:
        raise ValueError("below zero")
    return np.sqrt(value)


def test_a_helper_that_was_never_generated_serves_any_caller():
    def doubled(value):
        return 2 * checked_root(value)

    ours = compile_checked(doubled, (types.float64,), stored=False)
    with pytest.raises(TypingError):
        compile_checked(doubled, (types.none,), stored=False)
    assert gc.isenabled()
    theirs = njit(doubled, error_model="numpy", nogil=True)
    for function in ours, theirs:
        assert function(9.0) == 6
        with pytest.raises(ValueError, match="below zero"):
            function(-1.0)
    assert "sqrt" in theirs.inspect_asm(theirs.signatures[0])
