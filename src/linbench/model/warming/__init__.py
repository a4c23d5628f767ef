"""Filling the disk cache of Numba's kernels: in the background, or up front."""
