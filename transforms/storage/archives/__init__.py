"""Zips and tars as read-only stores."""
