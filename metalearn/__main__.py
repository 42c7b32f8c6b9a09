"""The `metalearn` command, which is installed even where its extra is not."""

import sys

from metalearn._extras import import_extra


def main() -> None:
    """Runs `metalearn feedback`, or says what to install."""
    try:
        command = import_extra("feedback", "metalearn.feedback.command")
    except ImportError as error:
        sys.exit(f"Error: {error}")
    command.main()


if __name__ == "__main__":
    main()
