"""Lets `python -m streetnet_platform` stand for `streetnet`."""

from streetnet_platform.cli import main

main()
