"""The README and docs/: examples run, top to bottom within a page; links hold; the manual stays short."""

import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
TUTORIAL = DOCS / "tutorial.md"
MOST_WORDS = 15_000
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.S | re.M)
ASK_THE_APPLICATION = """
import io
for body, status in (json.dumps(record).encode(), "200"), (b"{}", "400"), (b"[", "400"):
    environ, started = {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}, []
    assert json.loads(b"".join(application(environ, lambda *given: started.append(given))))
    assert started[0][0].startswith(status)
"""


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def script(page):
    """The page's Python blocks. Only the tutorial makes the files for its commands, so only they run too."""
    steps = []
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            steps.append(code)
        elif language == "sh" and page == TUTORIAL:
            steps += map(command_as_python, code.splitlines())
    return "\n".join(steps)


def command_as_python(line):
    program, *arguments = shlex.split(line)
    assert program == "weald"
    return f"import subprocess; subprocess.check_call({[sys.executable, '-m', 'weald.cli', *arguments]!r})"


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"\]\(.*?\)|[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", list(filter(script, PAGES)), ids=page_name)
def test_examples_run(page, tmp_path, monkeypatch):
    code = script(page)
    if page.name == "serving.md" and page.parent == DOCS:
        if not find_spec("mlflow"):
            pytest.skip("needs MLflow")
        monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        code += ASK_THE_APPLICATION
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("folder", [DOCS, DOCS / "results"], ids=page_name)
def test_the_index_lists_every_page(folder):
    index = prose(folder / "README.md")
    assert [page.name for page in folder.glob("*.md") if f"]({page.name})" not in index] == ["README.md"]


def test_the_manual_is_short():
    assert sum(len(page.read_text("utf-8").split()) for page in DOCS.glob("*.md")) <= MOST_WORDS
