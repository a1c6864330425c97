"""Metrics, intervals, calibration and review thresholds, on arrays."""
