"""The command line: arguments, printing and exit codes. Heavy imports wait until a command needs them."""
