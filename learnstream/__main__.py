"""`python -m learnstream`."""

from learnstream.cli.app import main

main()
