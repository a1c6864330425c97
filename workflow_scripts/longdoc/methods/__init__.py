"""The interface of a method, the registry, and a file or folder for each built-in method."""
