"""What the release d69f90f promised: programs written against it keep working, and what it stored opens whole.

`d69f90f/` holds what that release showed and wrote, and the models that it ran. Never edit it or record it again.
Later code may add names, optional arguments, flags, keys and counters. These tests use only what is public.
"""
