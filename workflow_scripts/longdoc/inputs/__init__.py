"""Text to what a method reads."""
