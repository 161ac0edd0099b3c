"""Parallel blocks, ragged arrays, quadrature, root finding and sampling."""
