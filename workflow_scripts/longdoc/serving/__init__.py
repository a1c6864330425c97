"""Saved models: writing, loading, predicting and explaining."""
