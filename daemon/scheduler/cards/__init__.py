"""What the plugins that deal in shared GPUs have in common."""
