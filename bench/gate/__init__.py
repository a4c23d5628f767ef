"""Timing two versions of the same code in turns: revisions, environments or functions."""
