"""The Bradley-Terry model: P(first beats second) = expit(strength difference + advantage)."""
