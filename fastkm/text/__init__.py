"""Clustering documents."""

from .documents import DocumentClusters, cluster_documents
from .terms import split_terms

__all__ = ["DocumentClusters", "cluster_documents", "split_terms"]
