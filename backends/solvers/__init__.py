"""The solvers, written once for every backend."""
