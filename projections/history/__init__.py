"""The log folded into lives and facts, so that any object's past can be found without reading the log."""
