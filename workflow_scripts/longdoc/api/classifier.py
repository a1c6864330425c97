"""Where version 0.1 had `Classifier`."""

from longdoc.comparison.classifier import Classifier

__all__ = ["Classifier"]
