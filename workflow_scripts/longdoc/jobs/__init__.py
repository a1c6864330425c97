"""The table of jobs, their functions, and the two ways to run them."""
