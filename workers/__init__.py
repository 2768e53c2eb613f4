"""What runs in a worker: its process and stage loop, queries, commands, contacts and the survey."""
