"""`compare` and `Classifier`: the plan, and the loop that follows it."""
