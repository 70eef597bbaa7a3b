"""Help with the labels themselves: filling the gaps, and choosing what to label next."""
