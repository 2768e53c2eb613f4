"""Who takes the next turn: in an order, or on a clock."""
