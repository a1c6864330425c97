"""The method `ngram`: linear models on several views of a document, stacked."""
