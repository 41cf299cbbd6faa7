"""What a producer polls: one module or folder for each source of ads."""
