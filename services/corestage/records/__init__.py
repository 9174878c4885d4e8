"""Plain frozen data that several packages share."""
