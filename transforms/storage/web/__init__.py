"""The files at web addresses. Only `client` and what it imports need aiohttp."""
