"""Reads and operates a report that is open in the browser."""

import re

# This returns each piece of visible text whose contrast with its background is under 4.5 to 1, as WCAG defines it.
FAINT_TEXTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 10 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const background = (node) => {
    const colour = channels(getComputedStyle(node).backgroundColor);
    return colour[3] === 0 ? background(node.parentElement) : colour;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const visible = [...document.querySelectorAll("body *")].filter((node) => node.offsetParent && hasText(node));
  return visible.filter((node) => {
    const ratio = luminance(channels(getComputedStyle(node).color)) / luminance(background(node));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }).map((node) => node.outerHTML.slice(0, 100));
}"""


def texts(scope, selector):
    return scope.locator(selector).all_text_contents()


def listed(page):
    """Returns how many entries pass the filters, by the line above the list."""
    return int(re.match(r"[\d,]+", page.inner_text("#count"))[0].replace(",", ""))


def search(page, query):
    page.fill("[name=search]", query)
    return listed(page)


def score_row(page, name):
    return page.locator("[data-depth]").filter(has=page.locator(f".name > bdi:text-is('{name}')")).first


def counts_and_lists(page):
    """Follows every count's link. Returns each link's section and text, with the line above the list that it opens."""
    return page.evaluate(
        """() => [...document.querySelectorAll("a.count")].map((link) => {
          link.click();
          return [link.closest("section").id, link.textContent, document.getElementById("count").textContent];
        })"""
    )


def disagreeing_counts(page):
    """Returns the links whose number is not that of their list. Scores count items, and other tables count answers."""
    links = counts_and_lists(page)
    assert links

    def agrees(section, label, opened):
        found = opened.partition(", out of")[0]
        return found.rpartition(" to ")[2] == label if section == "scores" else found.split()[0] == label

    return [link for link in links if not agrees(*link)]
