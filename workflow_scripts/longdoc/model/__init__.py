"""A saved model in use: loading, predicting, explaining and evaluating."""
