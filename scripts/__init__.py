"""What the Makefile runs. Not part of the installed library."""
