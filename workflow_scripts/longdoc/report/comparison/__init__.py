"""The report of `compare`: which model to use on a user's documents, and how good it is."""
