"""Keeping a long campaign going: on SLURM, and across restarts."""
