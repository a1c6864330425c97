"""`longdoc bench`. Needs only torch, transformers and accelerate."""
