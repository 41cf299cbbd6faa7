"""From ads to documents, for the indexer and for commands that read a pool or a file alike."""
