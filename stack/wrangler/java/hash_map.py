"""The iteration order of Java's HashMap, which determines the key order of the JSON that Wrangler writes."""


def get_hash_map_capacity(size: int) -> int:
    """Return the bucket count of a HashMap that has grown to `size` keys."""
    return max(16, 1 << (-(-size * 4 // 3) - 1).bit_length())


def sort_in_hash_map_order(keys: list[str], capacity: int = 0) -> list[str]:
    """Return `keys` in the iteration order of a HashMap into which they were inserted in order."""

    def get_bucket_index(key: str) -> int:
        code = 0
        for unit in memoryview(key.encode("utf-16")).cast("H")[1:]:
            code = (31 * code + unit) & 0xFFFFFFFF
        return (code ^ code >> 16) % (capacity or get_hash_map_capacity(len(keys)))

    return sorted(keys, key=get_bucket_index)
