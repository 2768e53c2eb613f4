"""What runs in parallel: models, their compiler, queries, the survey and the processes."""
