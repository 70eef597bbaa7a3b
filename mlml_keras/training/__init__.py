"""From labelled data and a config to a trained, calibrated `Tagger`."""
