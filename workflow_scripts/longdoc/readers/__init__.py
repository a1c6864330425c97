"""Reads users' files as documents with labels."""
