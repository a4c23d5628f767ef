"""Arithmetic that loses no digits: double-double, exact products, tree sums and powers."""
