// The equity chart's switches: money or percent, and a log scale. It gives the function that draws the chart.
"use strict";
function startEquityChart(element, figure, page) {
  const card = element.closest(".card");
  const logSwitch = card.querySelector("[data-log]");
  let { unit } = figure();
  let isLog = false;

  // Round values between two positive ones. Over a narrow range they are evenly spaced, and over a wide one 1, 2, 5.
  function logTicks(low, high) {
    const between = (first, last) => Array.from({ length: Math.max(last - first + 1, 0) }, (_, step) => first + step);
    if (high / low < 8) {
      const power = 10 ** Math.floor(Math.log10((high - low) / 6 || 1));
      const step = power * [1, 2, 5, 10].find((factor) => (high - low) / power / factor <= 7);
      return between(Math.max(Math.floor(low / step), 1), Math.ceil(high / step)).map((count) => count * step);
    }
    const decades = between(Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)));
    const factors = decades.length > 5 ? [1] : [1, 2, 5];
    const kept = decades.filter((decade) => decade % Math.ceil(decades.length / 10) === 0);
    return kept.flatMap((decade) => factors.map((factor) => factor * 10 ** decade));
  }

  // A log scale needs the growth of 1 in place of a return, which the labels and the tooltip turn back into percent.
  function logarithmic({ data, layout }) {
    const start = unit === "percent" ? 1 : 0;
    let [low, high] = [Infinity, 0];
    for (const trace of data.filter((each) => !each.yaxis)) {
      trace.customdata = trace.y;
      trace.hovertemplate ??= `%{customdata:${layout.yaxis.hoverformat}}`;
      trace.y = trace.y.map((value) => (value + start > 0 ? value + start : null));
      if (trace.visible === "legendonly") trace.visible = true;
      for (const value of trace.y) if (value) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    const style = { style: start ? "percent" : "decimal", maximumSignificantDigits: 9 };
    const tickvals = high ? logTicks(low, high) : [];
    const ticktext = tickvals.map((value) => Number((value - start).toFixed(12)).toLocaleString("en-US", style));
    const title = { text: `${layout.yaxis.title.text}, log scale` };
    return { data, layout: { ...layout, yaxis: { ...layout.yaxis, type: "log", tickvals, ticktext, title } } };
  }

  function paint() {
    for (const button of page.all("[data-unit]", card)) button.ariaPressed = button.dataset.unit === unit;
    logSwitch.ariaPressed = isLog;
    const view = figure().views[unit];
    view.layout.yaxis.uirevision = `${unit} ${isLog}`; // a switch keeps the span of time, and scales afresh
    return page.draw(element, isLog ? logarithmic(view) : view);
  }

  card.querySelector(".controls").onclick = ({ target }) => {
    unit = target.dataset.unit ?? unit;
    if (target === logSwitch) isLog = !isLog;
    paint();
  };
  return paint;
}
