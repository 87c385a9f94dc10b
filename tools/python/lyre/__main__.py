"""`python -m lyre` is the `lyre` command."""

from _lyre_command import main

main()
