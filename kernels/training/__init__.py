"""The passes of the mini-batch trainer."""
