"""Times the networks and whole commands. Figures compare only within one run."""
