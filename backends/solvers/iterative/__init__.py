"""What the iterative solvers share: the problem, the loop, its tests, and the active set."""
