"""Tables in and out, through pyarrow."""
