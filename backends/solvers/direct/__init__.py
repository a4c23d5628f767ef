"""The direct solver: factorisation, refinement, and the minimum-norm answer."""
