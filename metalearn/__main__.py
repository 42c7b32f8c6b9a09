"""The entry point of the `metalearn` command."""

from metalearn import cli
from metalearn._io.console import escape_unprintable


def main() -> None:
    """Runs the command."""
    escape_unprintable()
    cli.main(prog_name="metalearn")


if __name__ == "__main__":
    main()
