"""Special functions of the Beta and Dirichlet distributions."""
