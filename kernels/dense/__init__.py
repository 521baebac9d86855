"""Reading dense rows, their exact distances, and the sums of their clusters."""
