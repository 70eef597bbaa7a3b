"""The HTML report on a tagger."""
