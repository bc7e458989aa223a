"""The review in a browser: blind labelling, its results, and a view of the whole run."""

from regrade.web.server import serve
from regrade.web.site import Site, pack_of

__all__ = ["Site", "pack_of", "serve"]
