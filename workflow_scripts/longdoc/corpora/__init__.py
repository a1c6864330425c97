"""Raw files to prepared corpora."""
