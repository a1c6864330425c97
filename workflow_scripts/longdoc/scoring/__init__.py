"""Metrics, statistics and the stored record of a run."""
