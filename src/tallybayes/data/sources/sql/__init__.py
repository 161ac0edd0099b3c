"""Databases, DuckDB and Spark, which filter and group their own rows in SQL."""
