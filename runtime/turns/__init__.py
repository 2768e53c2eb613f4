"""Systems in turns: the windows in which the coordinator runs them, and the births and deaths that they cause."""
