"""The jobs that need a tokenizer or torch."""
