"""What a producer remembers between runs."""
