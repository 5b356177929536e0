"""pytest's --etcd. A plugin, because conftest files import the versions before their own options are read."""

import os

import pytest

from testbed import etcd_releases

_VARIABLE = "TEST_ETCD_VERSIONS"


def etcd_versions():
    """The version that tests upgrade from, and the one that they use otherwise."""
    if chosen := os.environ.get(_VARIABLE):
        return [version.removeprefix("v") for version in chosen.split(",")]
    return [etcd_releases.BOOKWORM, etcd_releases.default_version()]


def pytest_addoption(parser):
    parser.addoption("--etcd", metavar="OLD,NEW", help="the etcd versions to test, a minor version apart")


def pytest_load_initial_conftests(early_config):
    if chosen := early_config.known_args_namespace.etcd:
        os.environ[_VARIABLE] = chosen
        versions, available = etcd_versions(), etcd_releases.available()
        if len(versions) != 2 or not set(versions) <= available.keys():
            raise pytest.UsageError(f"--etcd takes two of {', '.join(available)}; TESTBED_ETCD=DIR adds more")
