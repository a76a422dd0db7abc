"""One module for each command. A command imports its work when it runs, so `--help` needs no torch."""
