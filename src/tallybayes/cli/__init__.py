"""The command line."""

from tallybayes.cli.app import main

__all__ = ["main"]
