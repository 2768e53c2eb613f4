"""Links as a kind of state: the lists that find them from their ends, and their births and deaths."""
