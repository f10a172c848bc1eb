"""What a reader does on the page, through the `browser` fixture."""

import json

TAPE = "document.querySelector('.strategy:not(.away) .tape')"
EQUITY = "document.querySelector('#equity .chart')"
FITS = "document.documentElement.scrollWidth <= innerWidth"


def click(browser, selector):
    browser.run(f"document.querySelector({json.dumps(selector)}).click()")


def texts(browser, selector):
    return browser.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.textContent.trim())")


def rows(browser, selector):
    """A table's rows, each as a dict by heading."""
    headers, cells = texts(browser, f"{selector} th"), texts(browser, f"{selector} td")
    return [dict(zip(headers, cells[at : at + len(headers)], strict=True)) for at in range(0, len(cells), len(headers))]


def traces(browser, element):
    return {trace["name"]: trace for trace in browser.run(f"{element}.data")}


def point_at(browser, element, x):
    """The place on the screen of `x` on a chart's time axis, halfway up its first panel."""
    return browser.run(f"""(() => {{
        {element}.scrollIntoView({{block: "center"}});
        const {{left, top}} = {element}.getBoundingClientRect(), {{xaxis, yaxis}} = {element}._fullLayout;
        return {{x: left + xaxis._offset + xaxis.d2p({json.dumps(x)}), y: top + yaxis._offset + yaxis._length / 2}};
    }})()""")


def press(browser, point, times=1):
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
    for count in range(1, times + 1):
        for kind in ("mousePressed", "mouseReleased"):
            browser.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=count, **point)


def tooltip(browser):
    browser.wait(f"{TAPE}.querySelector('.hovertext')")
    return texts(browser, ".hovertext .line")


def hover(browser, candle):
    """The lines of the candle chart's tooltip, with the mouse over this candle."""
    browser.run(f"Plotly.Fx.unhover({TAPE})")
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", **point_at(browser, TAPE, candle))
    return tooltip(browser)
