"""Lets the store be checked against what the daemons hold, and against what was sent."""
