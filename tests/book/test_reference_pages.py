"""The reference and API pages cover every score, command option and public name."""

import annotationlib
import dataclasses
import doctest
import inspect
import re

import pytest
from book_paths import BOOK_DIRECTORY

import mfif_core
from mfif_core.cli.main import main
from mfif_core.metrics.fusion import SCORES


def read_page(file_name):
    return (BOOK_DIRECTORY / file_name).read_text(encoding="utf-8")


def test_reference_lists_every_score_with_direction_and_citation():
    reference = read_page("reference.md")
    for name, score in SCORES.items():
        row = f"| {name} | {score.description} | {score.better_direction} | {score.citation} |"
        assert row in reference


@pytest.mark.parametrize("command", ["fuse", "depth", "score", "compare"])
def test_reference_lists_every_command_option(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    help_text = capsys.readouterr().out
    options = set(re.findall(r"--[a-z][a-z-]+", help_text)) - {"--help"}
    documented_options = set(re.findall(r"--[a-z-]+", read_page("reference.md")))
    assert options
    assert options <= documented_options


@pytest.mark.parametrize("name", mfif_core.__all__)
def test_public_name_is_in_api_page_and_passes_its_doctests(name):
    assert re.search(rf":: mfif_core\.{name}\b", read_page("api.md"))
    runner = doctest.DocTestRunner()
    examples = doctest.DocTestFinder().find(getattr(mfif_core, name), globs={})
    for example in examples:
        assert runner.run(example).failed == 0


def read_documented_names(definition):
    """Return the parameters and attributes that have a description in a rendered definition."""
    fields = definition.locator("+ dd > .field-list > dt")
    values = fields.filter(has_text=re.compile("Parameters|Keyword|Variables")).locator("+ dd")
    text = "\n".join(values.all_inner_texts())
    return re.findall(r"^\**(\w+)(?: \(.*?\))? \N{EN DASH} \S+ \S+", text, re.MULTILINE)


def list_public_members(public_class):
    names = set(vars(public_class))
    if dataclasses.is_dataclass(public_class):
        names |= {field.name for field in dataclasses.fields(public_class)}
    return {name for name in names if not name.startswith("_")}


@pytest.mark.slow
def test_api_page_describes_every_parameter_and_member_of_every_public_name(
    page, site_url, viewport_width
):
    page.goto(f"{site_url}api.html")
    pending = {name: getattr(mfif_core, name) for name in mfif_core.__all__}
    while pending:
        name, value = pending.popitem()
        definition = page.locator(f'dt[id="mfif_core.{name}"]')
        assert definition.is_visible(), name
        documented_names = set(read_documented_names(definition))
        if inspect.isclass(value):
            # A member that is not listed as an attribute needs a definition of its own.
            for member in list_public_members(value) - documented_names:
                pending[f"{name}.{member}"] = getattr(value, member, None)
        elif inspect.isfunction(value):
            signature = inspect.signature(value, annotation_format=annotationlib.Format.STRING)
            assert documented_names == set(signature.parameters) - {"self"}, name
