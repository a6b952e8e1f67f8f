"""`python -m vecsched` is the `vecsched` command."""

from vecsched.cli import main

if __name__ == "__main__":
    main(prog_name="vecsched")
