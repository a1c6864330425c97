"""The config, and the runs that it asks for. Imports no torch: the Snakefile loads this."""
