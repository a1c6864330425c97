"""The papers' claims and numbers, and the verdicts that finished runs give on them."""
