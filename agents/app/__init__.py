"""The command line and the explorer: the only code that joins worlds, planners and pictures."""
