"""A campaign under Snakemake: its rules, budget, environments and SLURM requests."""
