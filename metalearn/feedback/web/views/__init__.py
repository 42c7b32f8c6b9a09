"""The graders' pages. Each module has `routes`, which the app puts behind the guard."""
