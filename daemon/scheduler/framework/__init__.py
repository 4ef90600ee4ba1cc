"""What every action and plugin builds on: the session, its statements and holds, and the hooks of plugins."""
