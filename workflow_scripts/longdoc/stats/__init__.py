"""Metrics, intervals, folds, calibration and review thresholds on arrays, and score files."""
