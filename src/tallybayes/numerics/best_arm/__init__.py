"""The probability that each arm is best, and its expected loss."""
