"""Talks to etcd members. `gateway` and `queries` import aiohttp, so others import them only on use."""
