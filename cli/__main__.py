"""`python -m everthread.cli`, which works even while an update replaces the command's launcher."""

from .main import main

if __name__ == "__main__":
    main()
