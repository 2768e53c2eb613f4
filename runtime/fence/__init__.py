"""The serial tick fence, one file per phase."""
