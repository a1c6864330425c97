"""What holds for any user's text, wherever it is read."""

# For a character class: Thai, Chinese and Japanese, which are written without spaces.
UNSPACED = r"\u0e00-\u0e7f\u2e80-\u9fff"


def storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot. It becomes a question mark."""
    return text.encode(errors="replace").decode()
