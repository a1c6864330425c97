"""What is particular to the two papers: their corpora, tables and figures."""
