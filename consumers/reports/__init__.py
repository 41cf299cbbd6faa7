"""The questions that condorbus answers. Each is one folder."""
