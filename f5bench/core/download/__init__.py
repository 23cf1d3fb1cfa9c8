"""Published files: fetched once into the cache, or put there by hand, and checked before every use."""

from f5bench.core.download.fetching import Pending, fetch, fetch_file, fetch_part, is_cached, pending, unpacked_folder
from f5bench.core.download.hub_cache import cached_model, fetch_model
from f5bench.core.download.sources import folder, hub, name_of, replaced_table, table

__all__ = [
    "Pending",
    "cached_model",
    "fetch",
    "fetch_file",
    "fetch_model",
    "fetch_part",
    "folder",
    "hub",
    "is_cached",
    "name_of",
    "pending",
    "replaced_table",
    "table",
    "unpacked_folder",
]
