"""Only for pickles of `Classifier` from version 0.1, which name this package."""
