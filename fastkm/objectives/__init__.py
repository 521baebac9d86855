"""What a fit minimises, one objective a file, and the space that it measures in."""
