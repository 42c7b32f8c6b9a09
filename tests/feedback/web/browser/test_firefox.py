"""From import to a student's disagreement and back, in Firefox.

Playwright drives only its own build of Firefox, so this uses Selenium.
"""

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from metalearn.feedback import Course, read_gradebook
from metalearn.feedback.store.releases import released_token

from .support import PATIENCE_MS, SUMS, program

pytestmark = pytest.mark.browser


class Firefox:
    def __init__(self, driver):
        self.driver, self.open = driver, driver.get

    def find(self, selector, text=""):
        """Waits for a visible element that has this text."""

        def first(driver):
            found = driver.find_elements(By.CSS_SELECTOR, selector)
            return next((x for x in found if x.is_displayed() and text in x.text), None)

        redrawn = [StaleElementReferenceException]
        wait = WebDriverWait(self.driver, PATIENCE_MS / 1000, 0.2, redrawn)
        return wait.until(first, f"No {selector} has {text!r}")

    def click(self, text):
        self.find("a, button", text).click()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def send(self):
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys(Keys.ENTER).perform()
        ActionChains(self.driver).key_up(Keys.CONTROL).perform()

    def card(self, progress):
        self.find("#progress", progress)
        self.find("#card[aria-busy=false]")


@pytest.fixture
def course(tmp_path):
    with Course(tmp_path / "course", create=True) as course:
        yield course


@pytest.fixture
def firefox():
    options = webdriver.FirefoxOptions()
    options.add_argument("--headless")
    options.binary_location = program("firefox")
    options.set_preference("network.dns.disabled", True)  # It has no business elsewhere.
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        yield Firefox(driver)


def test_from_import_to_a_disagreement_and_back(firefox, course, serve, tiny_roberta, tmp_path):
    page, served = firefox, serve(model=tiny_roberta)
    page.open(served.link)
    page.find("[name=name]").send_keys("first", Keys.ENTER)
    (sheet := tmp_path / "sums.csv").write_text(SUMS)
    page.find("[name=file]").send_keys(str(sheet))
    page.click("Preview")
    page.find("button[value=import]").click()
    page.click("Write the rubric")
    page.find("[name=name-new]").send_keys("Prints the result")
    page.send()
    page.find("[role=status]", "The rubric is saved")

    page.open(served.url("grade", q="sums", s="a/1"))
    page.card("0 by a person")
    page.press("1", Keys.ENTER)
    page.card("1 by a person")
    page.press("x", Keys.ENTER)
    page.card("2 by a person")
    page.press("u")
    page.card("1 by a person")
    assert read_gradebook(course, "sums").marks[:, 0].tolist() == [-1, 1] + [-1] * 6

    page.click("Overview")
    page.find(".map circle")
    page.find("[aria-label='Zoom in']").click()
    page.find(".map.zoomed")
    page.click("Release")
    page.click("Release 8 submissions")
    page.find("h2", "Released")

    page.open(served.url(f"s/{released_token(course, 'sums', 'a/1')}", q=None))
    page.find(".remark label", "Disagree").click()
    page.find(".remark textarea").send_keys("It was meant to print")
    page.click("Send responses")
    page.find("[role=status]", "Your responses are saved")
    student = page.driver.current_url

    page.open(served.url(""))
    page.click("Answer 1 student")
    page.card("1 by a person")
    page.find("blockquote", "It was meant to print")
    page.press("n", "r", "You are right")
    page.send()
    page.find("h1", "This queue is empty")
    page.open(student)
    page.find(".reply", "You are right")
    page.find("h3", "This remark has been removed")
