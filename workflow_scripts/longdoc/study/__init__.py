"""A study's config and all that follows from it: runs, their paths, records and cost."""
