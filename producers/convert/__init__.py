"""From an ad as HTCondor wrote it to a plain ad with a key and no secrets."""
