"""The web app. A view checks its input, calls one function of `workflow`, and renders."""
