"""Regrade keyword-based attack success rates by what the responses contain."""
