"""The method `rerank`: cheap evidence for a few candidate labels, and one ranker for them all."""
