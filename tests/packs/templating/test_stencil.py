"""The quick way to fill a document gives what the plain way does."""

import json

from hypothesis import given
from hypothesis import strategies as st

from reconciler.manifests.yaml import tree
from reconciler.manifests.yaml.values import OMITTED, construct
from reconciler.packs.templating.stencil import Stencil
from tests.support.packs import make_pack, render_spec

leaves = st.sampled_from(["@omitted", "@map", "@text", "text", "", None, True, 0, 2**63, 0.5, 1e300])


def collections(items):
    return st.lists(items, max_size=4) | st.dictionaries(st.sampled_from("abcd"), items)


def fill(scalar, is_key):
    return {"@omitted": OMITTED, "@map": {"a": [1]}, "@text": "filled"}[scalar.value]


@given(collections(st.recursive(leaves, collections)))
def test_a_stencil_is_filled_as_its_tree_is(document):
    (node,) = tree.parse(json.dumps(document))
    assert json.dumps(Stencil.of(node, "@").fill(fill)) == json.dumps(construct(node, [], fill, "@"))


def test_a_hole_that_is_left_out_uncovers_a_merged_value():
    template = """
apiVersion: v1
kind: ConfigMap
metadata: {name: a}
data:
  <<: {size: small}
  size: {{ none }}
"""
    (made,) = render_spec(make_pack(template), {})
    assert made["data"] == {"size": "small"}
