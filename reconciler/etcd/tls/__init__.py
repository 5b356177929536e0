"""Mutual TLS.

Certificates come from a provider's Secrets. The pods mount a copy, which changes only when every member
trusts the new certificate's CA, because etcd reads its CAs only at start.
"""
