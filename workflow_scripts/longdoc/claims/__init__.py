"""`longdoc claims`: puts the papers' claims to a user's corpus, within some hours."""
