"""`python -m tickfence`."""

from .runtime.cli.main import main

if __name__ == "__main__":
    main()
