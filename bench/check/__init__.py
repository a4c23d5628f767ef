"""The correctness suite: problems with exact answers, and verdicts on the thetas fitted to them."""
