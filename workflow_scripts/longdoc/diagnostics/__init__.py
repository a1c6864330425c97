"""The commands that check an install: `doctor`, `gpu-check` and `bench`."""
