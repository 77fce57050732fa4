"""`python -m likely`."""

from likely.cli import main

if __name__ == "__main__":
    main(prog_name="likely")
