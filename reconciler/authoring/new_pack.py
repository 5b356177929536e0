"""Writes a working pack to start from."""

import re
from pathlib import Path

from reconciler.manifests.names import guess_plural
from reconciler.manifests.problems import InputError, Problem
from reconciler.manifests.schemas.validation import validate
from reconciler.manifests.yaml.documents import write_file
from reconciler.manifests.yaml.output import dump
from reconciler.packs.definition_checks import pack_format

_STARTER = Path(__file__).with_name("starter")


def kind_from(folder: Path) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", folder.resolve().name))


def check_new_pack(folder: Path, kind: str, group: str) -> None:
    formats = pack_format()["properties"]["resource"]["properties"]
    for option, value in (("kind", kind), ("group", group)):
        for problem in validate(value, formats[option]):
            raise InputError(
                Problem(f'the {option} "{value}" {problem.message}: give another with --{option}')
            )
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(Problem("is not empty: choose a new folder", file=str(folder)))


def write_starter(folder: Path, kind: str, group: str) -> None:
    # A kind such as "No" needs quotes.
    words = {"@GROUP@": group, "@KIND@": dump(kind).strip(), "@PLURAL@": dump(guess_plural(kind)).strip()}
    for source in filter(Path.is_file, _STARTER.rglob("*")):
        text = re.sub("@[A-Z]+@", lambda match: words[match[0]], source.read_text("utf-8"))
        write_file(folder / source.relative_to(_STARTER), text)
