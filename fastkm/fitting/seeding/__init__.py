"""Ways to choose starting centres, one a file. Each maps (points in memory, k, generator) to centres."""

from .hierarchical import hierarchical_centers
from .oversampling import oversampled_centers
from .plusplus import plusplus_centers
from .random_rows import random_centers
from .trimmed import trimmed_centers

METHODS = {
    "k-means++": plusplus_centers,
    "random": random_centers,
    "trimmed": trimmed_centers,
    "hierarchical": hierarchical_centers,
    "k-means||": oversampled_centers,
}
#: These aim at a low RSS, for which far rows need centres. "random" and "trimmed" are chosen to ignore such rows.
SEEKS_FAR_ROWS = "k-means++", "hierarchical", "k-means||"
