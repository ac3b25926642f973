"""Evidence, scorer, gate, stop rule and final choice: no I/O and no clock."""
