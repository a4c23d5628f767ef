"""One file for each iterative solver. `solvers.catalog` names them."""
