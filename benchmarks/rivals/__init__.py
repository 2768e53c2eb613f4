"""The same workloads written without Tickfence. Nothing in this package imports it."""
