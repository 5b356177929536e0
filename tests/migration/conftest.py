import secrets

import pytest

from tests.support.sites import Sites


@pytest.fixture
def sites(kube, tmp_path):
    """The old pack is published, and its CRD is installed."""
    sites = Sites(kube, tmp_path, f"Site{secrets.token_hex(4)}")
    sites.publish("old")
    assert sites.apply_crd("old").returncode == 0
    sites.wait_until_served("v1alpha1")
    yield sites
    kube.delete("CustomResourceDefinition", sites.crd)
