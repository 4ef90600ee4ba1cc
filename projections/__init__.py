"""Pure folds of events. Nothing here reads a clock, a file or a socket."""
