"""`report`: the other answers about one period, as one document."""
