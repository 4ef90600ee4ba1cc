"""Actions hold the control flow of a session; plugins hold its policy."""
