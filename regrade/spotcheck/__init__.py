"""Blind spot checks: drawing a sample, collecting labels on it, and correcting the ASR with them."""
