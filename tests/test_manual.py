"""Every example in the manual and every shipped study runs, the studies made small."""

import re
import shlex
import shutil
import tomllib

import pytest
import tomli_w
from matplotlib import pyplot

import cdrate
from builders import REPOSITORY, tables
from cdrate.engine.cluster_file import read_cluster_file

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
STUDIES = sorted((REPOSITORY / "studies").rglob("*.toml"))
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: f"{page.parent.name}-{page.stem}",
)
def test_examples(page, cli, shared_workers, rate_store, tmp_path):
    """A block with a file's name is saved; other TOML is part of a study; Python and `cdrate` lines run."""
    shutil.copytree(rate_store, tmp_path / "results/rate.zarr")
    names = {}
    for language, file, code in BLOCK.findall(page.read_text()):
        if file:
            (tmp_path / file).write_text(code)
            assert file != "cluster" or read_cluster_file(tmp_path / file)
        elif language == "toml":
            part = tomllib.loads(code)
            assert cdrate.Study(
                **tables(**({"model__theta": None} if "truths" in part else {})) | part
            )
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in re.findall(r"^cdrate (.*)", code, re.M):
                assert cli(*shlex.split(line, comments=True)).exit_code == 0
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings
        ]


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_shipped_studies(path, cli, shared_workers, tmp_path):
    study = tomllib.loads(path.read_text())
    study["grid"]["seeds"] = 1
    if "function" in study:
        for sizes in {"n", "h"} & set(study["grid"]):
            study["grid"][sizes] = study["grid"][sizes][:1]
    elif "site_updates" in study["grid"]:
        study["grid"]["site_updates"] = study["grid"]["site_updates"][:1]
    elif "cd" in study:
        study["grid"]["n"] = study["grid"]["n"][:2][-1:]
        study["cd"] |= {"steps": 20} | ({"burn_in": 10} if "burn_in" in study["cd"] else {})
    elif "estimators" in study:
        study["grid"]["n"] = study["grid"]["n"][:1]
        for entry in study["estimators"].values():
            if isinstance(entry, dict) and "steps" in entry:
                entry["steps"] = 20
    else:
        study["data"] = {"name": "bars-and-stripes", "rows": 40}
        study["model"]["hidden"] = [3] * len(study["model"]["hidden"])
        study["training"] |= {"M": [5, 10]} if "M" in study["training"] else {"epochs": 1}
    for code in (REPOSITORY / "studies").glob("*.py"):
        shutil.copy(code, tmp_path)
    (tmp_path / path.name).write_text(tomli_w.dumps(study))
    assert cli("run", path.name).exit_code == 0
    found = cdrate.status(f"results/{path.stem}.zarr")
    assert found["ok"] == found["total"] > 0
