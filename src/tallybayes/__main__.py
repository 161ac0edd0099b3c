"""python -m tallybayes."""

from tallybayes.cli.app import main

main()
