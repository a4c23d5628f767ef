"""Timing a session: from its settings to a plan, and from the plan to samples."""
