"""Every use of a private part of Snakemake or its plugins. pyproject.toml bounds their versions."""
