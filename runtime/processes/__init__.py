"""Child processes: the pool of workers, and the one way to launch a child."""
