"""Training the backbone too, from where the frozen model left off."""
