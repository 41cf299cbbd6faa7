"""How recent and how whole the stored data is, and whether the pipeline keeps up."""
