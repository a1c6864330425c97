"""An invented language, in which each topic has words of its own."""

from itertools import product

_SYLLABLES = ["ba", "de", "ki", "lo", "mu", "na", "pe", "ri", "so", "tu"]
WORDS = ["".join(pair) for pair in product(_SYLLABLES, repeat=2)]
FILLER, TOPICS = WORDS[:60], WORDS[60:]


def sentence(rng, topics):
    words = [*rng.choice(FILLER, rng.integers(4, 9)), *(TOPICS[topic] for topic in topics)]
    return " ".join(rng.permutation(words)).capitalize() + "."


def paragraphs(rng, topics, long=False):
    count = 30 if long else rng.integers(2, 5)
    return [" ".join(sentence(rng, topics) for _ in range(3)) for _ in range(count)]
