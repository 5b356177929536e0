"""Jinja, changed so that only a template's own literal text reaches the YAML parser.

A template's output is a list of literals and holes. The literals are parsed, with a marker for each
hole, and the holes' values are then put into the parsed tree.
"""
