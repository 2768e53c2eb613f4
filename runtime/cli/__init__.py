"""The `tickfence` command."""
