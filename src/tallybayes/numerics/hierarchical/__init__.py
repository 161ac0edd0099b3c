"""The hierarchical beta-binomial model: group rates are Beta(μκ, (1 - μ)κ), μ and κ unknown.

μ has a Beta prior and 1/√(1 + κ) a uniform prior, both rescaled for rare outcomes. Each partition
of the groups is a separate population, and all partitions are solved together.
"""
