"""What stands between a page and someone with a screen reader, a keyboard or a finger."""

from importlib.resources import files

PHONE = {"width": 390, "height": 800}
DESKTOP = {"width": 1440, "height": 900}

_AXE = """async () => {
    const { violations } = await axe.run({ resultTypes: ["violations"], iframes: false });
    return violations
        .filter((each) => ["serious", "critical"].includes(each.impact))
        .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html.slice(0, 120)}`));
}"""
_CONTROLS = """[...document.querySelectorAll(
    "a[href], button, summary, input, select, textarea, [role=button]"
)].filter((each) => !each.disabled && each.checkVisibility({ visibilityProperty: true }))"""
# A link inside a sentence is as high as its line, which WCAG allows.
_TOO_SMALL = f"""() => {_CONTROLS}
    .filter((each) => !(each.matches("a") && getComputedStyle(each).display === "inline"))
    .map((each) => [each, (each.closest("label") ?? each).getBoundingClientRect()])
    .filter(([, {{ width, height }}]) => Math.min(width, height) < 43.5)
    .map(([each, box]) => `${{box.width}} by ${{box.height}} px: ${{each.outerHTML.slice(0, 99)}}`)
"""
_WATCH_FOCUS = f"""() => {{
    window.unreached = new Set({_CONTROLS}.filter((each) => each.type !== "radio"));
    document.body.addEventListener("focusin", ({{ target }}) => unreached.delete(target));
    document.querySelector("[data-skip]").focus();
    unreached.delete(document.activeElement);
    return unreached.size;
}}"""
_UNREACHED = """() => [...unreached]
    .filter((each) => each.isConnected)
    .map((each) => `not reached by Tab: ${each.outerHTML.slice(0, 120)}`)"""


def barriers(page):
    """The page's faults as it stands: by axe-core in both themes, on a phone, and by keyboard."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((files("axe_playwright_python") / "axe.min.js").read_text(encoding="utf-8"))
    found = []
    for theme, size in (("light", DESKTOP), ("dark", PHONE)):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        page.wait_for_function(
            "dark => document.body.classList.contains('dark') === dark", arg=theme == "dark"
        )
        found += [f"{theme}, {each}" for each in page.evaluate(_AXE)]
    found += page.evaluate(_TOO_SMALL)
    if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
        found.append("it scrolls sideways on a phone")
    page.set_viewport_size(DESKTOP)
    return found + _beyond_the_keyboard(page)


def _beyond_the_keyboard(page):
    # Scrolling boxes and the parts of a date take a press too.
    for _ in range(2 * page.evaluate(_WATCH_FOCUS) + 10):
        if not page.evaluate("unreached.size"):
            break
        page.keyboard.press("Tab")
    return page.evaluate(_UNREACHED)
