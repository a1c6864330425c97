"""The reports of `compare` and `evaluate`: which model to use, and how good it is."""
