"""Numba as it is ordinarily written: plain loops, and `prange` over chunks of rows."""
