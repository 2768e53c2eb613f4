"""Running one tick: its table of tasks, the merges between stages, faults and recovery."""
