"""Downloads and reads the built-in corpora, a file for each."""
