"""The numerical core: each solver written once, and one module per backend."""
