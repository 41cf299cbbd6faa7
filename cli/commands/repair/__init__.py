"""The commands that mend and clean up what is stored."""
