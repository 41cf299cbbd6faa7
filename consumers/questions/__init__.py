"""Questions to the stored documents, or to ads that were just read."""
