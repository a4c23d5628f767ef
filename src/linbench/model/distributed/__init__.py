"""Rows in partitions on a Dask cluster. Dask is imported only to run."""
