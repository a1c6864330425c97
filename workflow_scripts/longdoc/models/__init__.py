"""The methods. Needs only torch and transformers, except for `linear`."""
