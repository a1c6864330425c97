"""Judges finished runs, recommends one, calibrates it and exports its model."""
