"""Slim objects as wire structs again, by kind."""
