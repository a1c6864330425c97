"""`longdoc doctor`: finds what would stop a campaign."""
