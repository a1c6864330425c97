"""A config and all that follows from it: runs, their paths, their records and their cost."""
