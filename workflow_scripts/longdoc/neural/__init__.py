"""Tokens, networks and the one training loop. Nothing here depends on a particular method."""
