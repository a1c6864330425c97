"""Tokens, networks and the one training loop. It knows no method."""
