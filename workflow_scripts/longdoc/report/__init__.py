"""Tables, figures and pages. It writes no model."""
