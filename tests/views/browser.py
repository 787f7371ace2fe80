"""Headless Chromium, kept off the network."""

import os
import shutil

from selenium import webdriver
from support import require, wait_until

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,1000"
)


def start_chromium():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(chromium and driver, "chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def settle(browser):
    """Waits until the report's charts are drawn, and fails on any error in the page."""
    wait_until(lambda: browser.execute_script("return document.body.ariaBusy") == "false", 60)
    errors = [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]
    # Plotly 5 asks for the stylesheet of its maps, which the page does without and blocks.
    assert not [error for error in errors if "maplibre" not in error["message"]]
