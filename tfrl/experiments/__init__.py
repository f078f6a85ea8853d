"""Protocols over finished runs, and studies of many."""
