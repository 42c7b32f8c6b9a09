"""The `metalearn` command, which is installed even where its extra is not."""

import sys


def main() -> None:
    """Runs `metalearn feedback`, or says what to install."""
    try:
        from metalearn.feedback import command
    except ImportError as error:
        sys.exit(
            f"Error: `metalearn feedback` needs the feedback extra, and {error.name or 'a package'}"
            " is missing. In a clone of metalearn: pip install '.[feedback]'"
        )
    command.main()


if __name__ == "__main__":
    main()
