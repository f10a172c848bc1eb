// Lists a portfolio's positions at one close, chosen by its date or by a click on the chart of weights.
"use strict";
function startHoldings(list, chart, { times, assets, units, weights, long, short }, page) {
  const [input, body] = ["input", "tbody"].map((name) => list.querySelector(name));
  const isDaily = times.every((time) => time.endsWith("T00:00:00.000"));
  const percent = (share) => share.toLocaleString("en-US", { style: "percent", minimumFractionDigits: 2 });
  const charted = new Set(page.all("option", list.closest(".strategy")).map((option) => option.textContent));
  let shown;

  function show(row) {
    shown = Math.min(Math.max(row, 0), times.length - 1);
    const cells = assets.map((asset, place) => ({ asset, at: place * times.length + shown }));
    const held = cells.filter(({ at }) => units[at]).sort((a, b) => weights[b.at] - weights[a.at]);
    body.replaceChildren();
    for (const { asset, at } of held) {
      const line = body.insertRow();
      line.dataset.asset = asset;
      line.classList.toggle("linked", charted.has(asset));
      for (const text of [asset, PriceTraces.number(units[at]), percent(weights[at] / 10000)]) {
        line.insertCell().textContent = text;
      }
      line.cells[0].className = "words";
    }
    for (const header of page.all("th", list)) header.removeAttribute("aria-sort");
    const longs = held.filter(({ at }) => units[at] > 0).length;
    const sides = [[longs, "long", long[shown]], [held.length - longs, "short", -short[shown]]];
    const totals = sides.filter(([count]) => count).map(([count, side, sum]) => `${count} ${side}, ${percent(sum)} of equity.`);
    list.querySelector(".totals").textContent = totals.join(" ") || "Nothing was held.";
    list.querySelector(".date").textContent = PriceTraces.time(times[shown], isDaily);
  }

  function go(row) {
    show(row);
    input.value = times[shown].slice(0, 10);
  }

  const lastUpTo = (time) => times.findLastIndex((each) => each.slice(0, time.length) <= time);
  [input.min, input.max] = [times[0].slice(0, 10), times.at(-1).slice(0, 10)];
  input.onchange = () => input.value && show(lastUpTo(input.value));
  for (const button of page.all("[data-step]", list)) button.onclick = () => go(shown + Number(button.dataset.step));
  chart.on("plotly_click", ({ points }) => go(lastUpTo(points[0].x.replace(" ", "T"))));
  go(times.length - 1);
}
