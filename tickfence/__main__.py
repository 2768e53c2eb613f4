"""`python -m tickfence`."""

from tickfence.runtime.cli.main import main

if __name__ == "__main__":
    main()
