"""The command line: each command parses, calls and prints. Torch is imported only once a command runs."""
