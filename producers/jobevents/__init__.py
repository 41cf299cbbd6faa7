"""What happens to jobs: from their ads to events."""
