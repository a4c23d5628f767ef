"""The right answers and the right steps. They share no code with the solvers."""
