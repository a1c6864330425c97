"""`longdoc.compare` and `longdoc.Classifier`: the comparison, from Python."""
