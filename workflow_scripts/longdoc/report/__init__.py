"""Makes tables, figures and pages. Nothing here writes a model."""
