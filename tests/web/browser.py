"""Uses the example page in a headless Chromium, which must be on the PATH with its driver.

Usage: browser.py PAGE_FOLDER, which has the JavaScript package in its folder "revenant".
"""

import functools
import http.server
import math
import os
import re
import shutil
import struct
import sys
import tempfile
import threading
import unittest
import wave
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import TimeoutException
from selenium.webdriver.support.wait import WebDriverWait

PAGE = Path(sys.argv.pop(1)).resolve()
PAINTED_PIXELS = """
const {width, height} = plot;
return plot.getContext("2d").getImageData(0, 0, width, height).data.filter((byte, i) => i % 4 == 3 && byte).length"""


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=PAGE))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.addClassCleanup(server.server_close)
        cls.url = f"http://127.0.0.1:{server.server_port}/"
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ("headless", "no-sandbox", "use-fake-device-for-media-stream", "use-fake-ui-for-media-stream"):
            options.add_argument(f"--{flag}")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        cls.browser = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.browser.get(self.url)

    def element(self, name):
        return self.browser.find_element("id", name)

    def wait_for(self, pattern):
        try:
            return WebDriverWait(self.browser, 60, 0.1).until(lambda _: re.search(pattern, self.element("status").text))
        except Exception:
            self.fail(f"the page says: {self.element('status').text}")

    def play_a_tone(self):
        with wave.open(str(self.folder / "tone.wav"), "wb") as file:
            file.setparams((1, 2, 48000, 0, "NONE", ""))
            samples = [round(4096 * math.sin(2 * math.pi * i / 48)) for i in range(48000)]
            file.writeframes(struct.pack(f"<{len(samples)}h", *samples))
        self.element("sound").send_keys(str(self.folder / "tone.wav"))
        self.element("play").click()

    def test_plays_a_file_through_the_model(self):
        self.play_a_tone()
        largest = float(self.wait_for(r"Finished.* (\d\.\d+)")[1])
        self.assertAlmostEqual(largest, 0.5 * math.tanh(math.tanh(8 * 4096 / 32768)), delta=1e-4)
        self.assertGreater(self.browser.execute_script(PAINTED_PIXELS), 1000)

    def test_listens_to_the_microphone(self):
        self.element("microphone").click()
        self.wait_for(r"Running.* 0\.[1-4]")
        self.element("stop").click()
        self.wait_for("Stopped")

    def test_shows_why_a_model_cannot_run(self):
        (self.folder / "model.nam").write_text('{"version": "0.5.4"}')
        self.element("model").send_keys(str(self.folder / "model.nam"))
        self.element("microphone").click()
        self.wait_for("model in memory: ")

    def test_shows_why_the_worklet_refuses_a_model(self):
        self.element("model").send_keys(str(Path(os.environ["REVENANT_GAIN"]).resolve()))
        self.play_a_tone()
        self.wait_for("needs a streaming model")
        with self.assertRaises(TimeoutException):
            WebDriverWait(self.browser, 1).until(lambda _: "streaming model" not in self.element("status").text)


unittest.main()
