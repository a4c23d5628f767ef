"""Importing this lets a thread that outlives the main one still import PyTorch or scikit-learn.

They need these modules, which refuse to load once the main thread has ended.
"""

from contextlib import suppress

with suppress(RuntimeError):  # it has ended already
    import concurrent.futures.process
    import concurrent.futures.thread  # noqa: F401
