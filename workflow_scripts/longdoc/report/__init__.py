"""Tables, figures and the page, from `runs/` alone."""
