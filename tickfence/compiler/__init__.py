"""From a system written in Python to machine code and a place in the schedule."""
