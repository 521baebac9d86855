"""Ways to judge a clustering."""

from .matching import accuracy
from .scatter import calinski_harabasz, davies_bouldin
from .silhouettes import silhouette, silhouette_samples

__all__ = ["accuracy", "calinski_harabasz", "davies_bouldin", "silhouette", "silhouette_samples"]
