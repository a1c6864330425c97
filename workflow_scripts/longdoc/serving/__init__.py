"""Saved models: loading, predicting and explaining."""
