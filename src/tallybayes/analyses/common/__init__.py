"""Result classes, priors, verdicts and tables that the analyses share."""
