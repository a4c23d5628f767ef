"""What follows from the samples: each cell's figures, rankings and comparisons."""
