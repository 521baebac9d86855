"""What every layer uses: the space, checks of input, memory and files."""
