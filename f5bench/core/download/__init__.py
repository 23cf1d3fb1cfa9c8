"""Published files: fetched once into the cache, or put there by hand, and checked before every use."""

from f5bench.core.download.fetching import fetch, fetch_file, fetch_part, is_cached, local_file
from f5bench.core.download.hub_cache import cached_model, fetch_model
from f5bench.core.download.sources import (
    file_at,
    folder,
    hub,
    is_address,
    name_of,
    replaced_table,
    table,
    unpacked_folder,
)

__all__ = ["cached_model", "fetch", "fetch_file", "fetch_model", "fetch_part", "folder", "hub", "is_cached"]
__all__ += ["file_at", "is_address", "local_file", "name_of", "replaced_table", "table", "unpacked_folder"]
