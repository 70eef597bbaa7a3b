import os
import re
import shutil
import subprocess
from html import unescape
from json import loads

import pytest

from tests.support.trained import photo_tagger

FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return photo_tagger(tmp_path_factory.mktemp("photos"))


@pytest.fixture
def in_browser(tmp_path):
    """Open a page in Chromium and, once it has loaded, return what a JavaScript body returns."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []

    def run(page, body):
        script = (
            f"onload = () => document.body.dataset.result = JSON.stringify((() => {{{body}}})())"
        )
        copy = tmp_path / "driven.html"
        copy.write_text(f"{page}<script>{script}</script>", encoding="utf-8")
        options = [*FLAGS, *as_root, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        command = [chromium, *options, copy.as_uri()]
        dom = subprocess.run(command, capture_output=True, check=True, timeout=300).stdout.decode()
        return loads(unescape(re.search(r'data-result="([^"]*)"', dom)[1]))

    return run
