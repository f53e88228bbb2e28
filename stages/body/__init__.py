"""Hands and bodies."""
