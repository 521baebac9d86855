"""Ways to choose starting centres, one a file. Each maps (points in memory, k, generator) to centres."""

from .plusplus import plusplus_centers
from .random_rows import random_centers

METHODS = {"k-means++": plusplus_centers, "random": random_centers}
