"""Change point detection: each segment has its own proportions, drawn from one Dirichlet prior.

No change has prior probability 1/2, each further change point halves it, and all placements of a
given number of change points are equally probable. Multiple series are concatenated and solved
together. A change point at position p starts a new segment at step p, where steps are indexed from
0 over the concatenated series.
"""
