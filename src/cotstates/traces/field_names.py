"""How the names of a user's fields are matched."""

import re
from functools import lru_cache


@lru_cache(maxsize=1024)
def plain_name(key: str) -> str:
    """Letter case, spaces and hyphens in a field's name do not matter."""
    return re.sub(r"(?<=[^\s_-])[\s_-]+", "", str(key).strip()).casefold()
