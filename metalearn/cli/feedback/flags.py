"""The arguments and flags that several subcommands take."""

import click

course = click.argument("course")
output = click.option("--output", required=True, help="Where to write.")
question = click.option("--question", help="The question's id.")
model = click.option("--model", help="What `train` wrote, or a RoBERTa's hub name or folder.")
port = click.option("--port", default=8765, show_default=True, help="0 takes any that is free.")
base_url = click.option("--base_url", help="Where students reach the server, such as a proxy.")
