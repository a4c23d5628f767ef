"""The harness: datasets, reference answers, workers, sessions and reports."""
