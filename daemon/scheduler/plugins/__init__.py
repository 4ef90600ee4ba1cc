"""One file a plugin. None imports another."""
