"""A user's own documents, in whatever form they were saved."""
