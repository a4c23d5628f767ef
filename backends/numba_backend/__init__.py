"""Numba: fused, threaded SIMD kernels, and the whole loop compiled and cached on disk."""
