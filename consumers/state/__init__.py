"""What all consumers know of the pipeline, and share through the store."""
