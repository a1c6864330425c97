"""`longdoc bench`: speed and memory, beside stock transformers."""
