from hypothesis import strategies as st

_PIECES = [
    "no", "on", "y", "N", "null", "~", "0644", "1e3", "1_000", "3.10", "2026-01-01", "1:30", ".inf", "0x1f",
    "\n", "\n\n", "\r", "\t", " ", "  ", ": ", ":", " #", "- ", "-", "---", "\n---\n", "...", "<<", "=",
    "?", "'", '"', "\\", "{", "}", "[", "]", ",", "&a", "*a", "!!str", "|", ">", "%", "@", "`", "{{ 1 }}",
    "{% x %}",
    "\nkind: Evil\n", "a", "é", "\U0001f980", "\x00", "\x7f", "\x85", "\u2028", "\ufeff", "\ufdd00\ufdd1",
]  # fmt: skip
# Text that means something to YAML, to Jinja or to the renderer.
awkward_text = st.lists(st.sampled_from(_PIECES), max_size=6).map("".join) | st.text(max_size=8)

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.sampled_from([0.5, 1e-7, 1.5e300])
    | awkward_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward_text, inner, max_size=3),
    max_leaves=10,
)
