"""One reader for the tables that people save: text, Parquet and xlsx."""

from linbench.model.tables.dataset import Dataset, read_dataset
from linbench.model.tables.features import FeatureTable, read_features
from linbench.model.tables.formats import Format
from linbench.model.tables.limits import TooLarge
from linbench.model.tables.plan import Feature
from linbench.model.tables.scan import Scan, scan_dataset
from linbench.model.tables.table import ReadOptions

__all__ = [
    "Dataset",
    "Feature",
    "FeatureTable",
    "Format",
    "ReadOptions",
    "Scan",
    "TooLarge",
    "read_dataset",
    "read_features",
    "scan_dataset",
]
