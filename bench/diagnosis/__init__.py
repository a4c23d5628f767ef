"""Learning how a contender works, and why its answer is wrong, by calling it in its worker."""
