"""Many runs of one model, into one table."""
