"""`longdoc compare`: the best model for a user's documents, in the time that they give it."""
