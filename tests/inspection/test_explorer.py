import os
import re
import shutil

import numpy as np
import pytest

import deeplearn as dl
from deeplearn import layers as L
from deeplearn.cli import main
from tests.network.examples import classifier, pictures
from tests.network.small_transformers import vit

MARKUP = ["</script><img src=x onerror=document.title=1>", "<b>$title</b>", "<!-- & \" '"]
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = [*FLAGS.split(), "disable-sync", "window-size=1300,900", f"user-data-dir={tmp_path_factory.mktemp('b')}"]
    for flag in flags + ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def cnn():
    _, _, x, y = dl.datasets.mnist(layout="cnn")
    return dl.cnnsetup("6c-2s-12c-2s", x, y, seed=0), x, y


@pytest.fixture(scope="module")
def net():
    middle = [
        L.Conv2d(3, 4, padding="same", groups=2, dilation=2),
        L.BatchNorm(),
        L.ELU(),
        L.ResidualBlock(4, stride=2),
    ]
    net = classifier(*middle, L.MaxPool2d(2, padding=1), L.Dropout(), L.FullyConnected(4, name="<i>"), L.Tanh())
    return dl.train(net, *pictures(classes=MARKUP), epochs=1, seed=0, verbose=False)


def text(browser, name):
    return browser.find_element("id", name).text


def last_number(browser, name):
    return float(text(browser, name).rpartition("= ")[2])


def test_a_click_shows_the_value_its_receptive_field_and_its_arithmetic(browser, cnn, tmp_path):
    from selenium.webdriver import ActionChains

    net, x, y = cnn
    browser.get(dl.explore(net, x, y).save(tmp_path / "page.html").as_uri())
    assert (tmp_path / "page.html").stat().st_size < 3e6
    browser.find_elements("css selector", "label")[2].click()
    ActionChains(browser).click(browser.find_element("css selector", "[aria-label='layers[4]']")).perform()
    c, i, j = map(int, re.search(r"map (\d+), row (\d+), column (\d+)", text(browser, "chosen")).groups())
    stored = dl.cnnff(net, x[:, :, 2]).layers[4].a[c, i, j, 0]
    assert [last_number(browser, "chosen"), last_number(browser, "result")] == pytest.approx([stored] * 2, rel=1e-3)
    assert f"rows {4 * i} to {4 * i + 15}, columns {4 * j} to {4 * j + 15}" in text(browser, "field")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert not browser.get_log("browser")


def test_by_keyboard_alone_every_layer_s_arithmetic_gives_its_value(browser, net, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    x, _ = pictures(3)
    browser.get(dl.explore(net, x).save(tmp_path / "page.html").as_uri())
    ActionChains(browser).send_keys(Keys.TAB, Keys.RIGHT, Keys.TAB, Keys.UP, Keys.LEFT, Keys.PAGE_DOWN).perform()
    assert text(browser, "chosen").startswith("in, map 1, row 2, column 1 = ")
    assert last_number(browser, "chosen") == pytest.approx(net.activations(x, "in")[1, 2, 1, 1], rel=1e-3)
    for _ in browser.find_elements("css selector", "main canvas")[1:]:
        ActionChains(browser, duration=0).send_keys(Keys.TAB, Keys.UP, Keys.PAGE_DOWN, Keys.PAGE_DOWN).perform()
        assert last_number(browser, "result") == pytest.approx(last_number(browser, "chosen"), rel=1e-3, abs=1e-5)
    assert f"class {net.classes[2]}" in text(browser, "chosen")
    assert not browser.get_log("browser")


def test_markup_in_names_stays_text_also_in_a_notebook_s_frame(browser, net, tmp_path):
    x, labels = pictures(3, classes=MARKUP)
    page = dl.explore(net, x, labels, title=MARKUP[0])
    (tmp_path / "notebook.html").write_text(f'<meta charset="utf-8">{page._repr_html_()}', "utf-8")
    browser.get((tmp_path / "notebook.html").as_uri())
    browser.switch_to.frame(0)
    assert all(name in text(browser, "samples") for name in MARKUP)
    assert browser.find_element("tag name", "h1").text == MARKUP[0]
    assert not browser.find_elements("css selector", "img, b, i")


def test_the_command_writes_a_page_but_not_over_another_file(cnn, net, tmp_path, capsys):
    from PIL import Image

    dl.save(cnn[0], tmp_path / "cnn.npz")
    Image.fromarray(np.eye(28, dtype=np.uint8)).save(tmp_path / "one.png")
    assert main(["explore", str(tmp_path / "cnn.npz")]) == 0
    assert main(["explore", str(tmp_path / "cnn.npz"), str(tmp_path / "one.png")]) == 0
    assert "with 1 of" in capsys.readouterr().out
    (tmp_path / "cnn.html").write_text("mine")
    assert main(["explore", str(tmp_path / "cnn.npz")]) == 1
    assert (tmp_path / "cnn.html").read_text() == "mine"


def test_every_layer_of_an_mlp_has_arithmetic_that_gives_its_value(browser, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    x, labels = pictures()
    browser.get(dl.explore(dl.mlp(x, labels, iters=5, seed=0, verbose=False), x).save(tmp_path / "p.html").as_uri())
    ActionChains(browser).send_keys(Keys.TAB, Keys.TAB).perform()
    for name in ("scaling", "hidden sum", "hidden", "output sum", "output"):
        ActionChains(browser, duration=0).send_keys(Keys.TAB, Keys.PAGE_DOWN).perform()
        assert text(browser, "chosen").startswith(f"{name}, ")
        assert last_number(browser, "result") == pytest.approx(last_number(browser, "chosen"), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("class_token", [False, True])
def test_every_layer_of_a_vision_transformer_has_arithmetic_that_gives_its_value(browser, class_token, tmp_path):
    net, x = vit(class_token), np.random.default_rng(0).normal(size=(2, 4, 6, 2))
    browser.get(dl.explore(net, x).save(tmp_path / "page.html").as_uri())
    fields = {}
    for index in range(1, browser.execute_script("return layers.length")):
        browser.execute_script(f"moveTo({index}, [{4 + class_token}, 0, 3])")
        name = text(browser, "chosen").partition(",")[0]
        fields[name] = text(browser, "field")
        if name != "globalaveragepool1":  # which shows its formula
            assert last_number(browser, "result") == pytest.approx(last_number(browser, "chosen"), rel=1e-3, abs=1e-5)
    assert "rows 2 to 3, columns 2 to 3" in fields["block/norm1"]
    assert "rows 0 to 3, columns 0 to 5" in fields["block/attention"]
    assert not browser.get_log("browser")
