import os
import pty
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from reconciler.manifests.objects import ObjectId
from reconciler.manifests.secrets import Redactor
from reconciler.plan.changes import Verb, record
from reconciler.preview.environments.file import MAX_ENVIRONMENTS
from reconciler.preview.formats.as_markdown import as_markdown
from reconciler.preview.formats.as_text import as_text
from reconciler.preview.report import Concern, Consequence, Environment, Report, ResourceDiff
from tests.support.objects import config_map, workload

OUR_TAGS = {
    "h3", "h4", "p", "ul", "li", "strong", "em", "code", "pre", "details", "summary", "table", "thead",
    "tbody", "tr", "th", "td",
}  # fmt: skip
MARKUP = [
    "`", "``", "```", "\n```\n", "~~~", "</details>", "</code>", "<img src=x>", "<!--", "|", "\\",
    "@octocat", "[a](b)", "\n# a", "\x1b[2J", "\r", "\u202e", " ", "&lt;",
]  # fmt: skip
hostile = st.lists(st.sampled_from(MARKUP), max_size=5).map(lambda pieces: "".join(pieces) + "@X")


class Page(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.open, self.tags, self.prose = [], set(), ""
        self.feed(MarkdownIt().enable("table").render(markdown))

    def handle_starttag(self, tag, attrs):
        self.open.append(tag)
        self.tags.add(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.prose += "" if "code" in self.open else data


def resource_diff(name, before, after, consequence):
    change = record(Verb.UPDATE, before, after, Redactor())
    return ResourceDiff(ObjectId("a.test", "Thing", "ns", name), (change,), (consequence,))


@given(hostile, hostile, hostile, hostile)
def test_text_from_a_resource_stays_text(name, key, value, path):
    diff = resource_diff(
        "one",
        config_map(name),
        config_map(name) | {"data": {key: value}},
        Consequence(Concern.REFUSED, value),
    )
    report = Report(path, [Environment(path, [diff])])
    page = Page(as_markdown(report))
    assert page.tags <= OUR_TAGS
    assert page.open == []
    assert "@" not in page.prose
    assert not {"\r", "\u202e"} & set(as_text(report))
    assert "\x1b[2J" not in as_text(report) + as_markdown(report)


@given(hostile, hostile)
def test_the_names_of_environments_stay_text(name, context):
    environments = [
        Environment(
            "apps",
            [resource_diff(resource, config_map(), config_map(key="a"), Consequence(Concern.REFUSED, "no"))],
            name=f"{name}{at}",
            context=context,
        )
        for at, resource in enumerate(["one", "one", "two"])
    ]
    report = Report("main", environments)
    page = Page(as_markdown(report))
    assert (page.tags <= OUR_TAGS, page.open, "@" in page.prose) == (True, [], False)
    assert not {"\r", "\u202e"} & set(as_text(report))
    assert "\x1b[2J" not in as_text(report) + as_markdown(report)


def test_markdown_fits_a_comment_with_the_most_environments_and_the_longest_names():
    def resources(at):
        consequences = [
            Consequence(concern, f"danger {number}") for concern in Concern for number in range(6)
        ]
        return [ResourceDiff(ObjectId("a.test", "Thing", "ns", f"r{at}"), (), tuple(consequences))]

    environments = [
        Environment("apps", resources(at), name=f"{at:🌍>100}", context="🌍" * 999)
        for at in range(MAX_ENVIRONMENTS)
    ]
    text = as_markdown(Report("main", environments))
    assert len(text.encode()) <= 65_000
    assert text.count("**Data at risk:**") == 6
    assert "and 199 more environments" in text


def many(count, text, message):
    diffs = [
        resource_diff(
            f"r{number}",
            config_map(),
            config_map(key=f"{number}0 {text}"),
            Consequence(Concern.DATA_AT_RISK, message(number)),
        )
        for number in range(count)
    ]
    return Report("main", [Environment("apps", diffs)])


def test_markdown_fits_a_comment_by_cutting_detail_and_keeps_every_warning():
    text = as_markdown(many(400, "é line\n" * 300, lambda number: f"danger {number}0"))
    assert len(text.encode()) <= 65_536
    assert all(f"`danger {number}0`" in text for number in range(400))
    assert "Some detail is left out" in text
    assert Page(text).open == []


def test_warnings_that_cannot_all_fit_are_still_counted():
    text = as_markdown(many(3000, "", lambda number: f"danger {number}0"))
    assert len(text.encode()) <= 65_536
    assert "- **Data at risk:** 2,850 more" in text


def test_every_format_opens_with_counts_and_consequences(repo):
    preview = repo.compare(
        [workload(replicas=1)], [workload(replicas=1, container={"image": "example.test/app:2"})]
    )
    assert list(preview.report)[:4] == ["version", "baseline", "counts", "consequences"]
    assert preview.report["counts"] == {"create": 0, "update": 1, "recreate": 0, "delete": 0}
    assert repo.diff().stdout.partition("\n")[2] == (
        "\nRestart: the pods of Deployment/child will restart [apps: Sample default/one]\n"
        "\n== apps\n"
        "\nupdate Deployment/child of Sample default/one\n"
        "  @@ spec.template.spec.containers[name=app].image @@\n"
        "  - example.test/app:1\n"
        "  + example.test/app:2\n"
    )
    markdown = repo.diff(format_="markdown").stdout
    assert markdown.startswith("### 1 to update in 1 of 1 resource\n")
    assert (
        markdown.index("**Restart:**")
        < markdown.index("| `apps` | 1 of 1 | 0 | 1 | 0 | 0 |")
        < markdown.index("<details>")
    )


def test_a_long_text_shows_only_the_lines_that_change(repo):
    lines = [f"line {number}" for number in range(50)]
    repo.compare(
        [config_map(key="\n".join(lines))], [config_map(key="\n".join(lines).replace("line 25", "new"))]
    )
    assert repo.diff().stdout.endswith(
        "@@ data.key @@\n    line 23\n    line 24\n  - line 25\n  + new\n    line 26\n    line 27\n"
    )


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_it_asks_for_none(repo, no_color, is_coloured):
    repo.compare([config_map(key="a")], [config_map(key="b")])
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "reconciler", "diff", "apps", "--packs=pack", "--base=main"]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": no_color})
    assert (b"\x1b[32m+ b" in os.read(ours, 10_000)) == is_coloured
    os.close(ours)
    os.close(theirs)
