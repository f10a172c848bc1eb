// Draws the charts, and works the tabs and the tables.
(() => {
  "use strict";
  const { charts, arrays } = JSON.parse(document.getElementById("data").textContent);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];

  // Plotly would move a number of milliseconds into the reader's zone, and leaves text as it is.
  const clock = (time) => (Number.isFinite(time) ? new Date(time).toISOString().slice(0, -1) : null);

  function unpack(value) {
    if (Array.isArray(value)) return value.map(unpack);
    if (value === null || typeof value !== "object") return value;
    if (!("$array" in value)) return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, unpack(part)]));
    const { buffer } = Uint8Array.from(atob(arrays[value.$array]), (character) => character.charCodeAt(0));
    const numbers = Array.from(value.kind === "f4" ? new Float32Array(buffer) : new Float64Array(buffer));
    return value.kind === "time" ? numbers.map(clock) : numbers;
  }

  const axis = {
    gridcolor: "#eef0f3",
    zerolinecolor: "#cfd4dc",
    linecolor: "#cfd4dc",
    automargin: true,
    ticklabelstandoff: 4,
    title: { font: { size: 12 }, standoff: 8 },
  };
  const colours = ["#2563eb", "#ea7317", "#0d9488", "#9333ea", "#db2777", "#65a30d", "#0891b2", "#a16207"];
  const theme = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#5d6879" },
    title: { font: { size: 14, color: "#182230" }, x: 0, xref: "paper" },
    colorway: colours,
    colorscale: {
      sequential: [[0, "#eef3fe"], [1, "#1d4ed8"]],
      sequentialminus: [[0, "#c2302c"], [1, "#fdf1f0"]],
      diverging: [[0, "#c2302c"], [0.5, "#f7f7f7"], [1, "#1d4ed8"]],
    },
    paper_bgcolor: "#fff",
    plot_bgcolor: "#fff",
    margin: { l: 40, r: 10, t: 12, b: 28 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", tracegroupgap: 0 },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#cfd4dc", font: { color: "#182230" }, namelength: 40 },
    modebar: { bgcolor: "rgba(255,255,255,0.8)", color: "#98a2b3", activecolor: "#182230" },
    xaxis: { ...axis, spikecolor: "#98a2b3", spikethickness: -1, spikedash: "dot" },
    yaxis: axis,
  };
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = { displaylogo: false, showTips: false, displayModeBar: !touch && "hover", modeBarButtons: [["toImage"]] };

  function draw(element, { data = [], layout = {} }, settings = {}) {
    const own = { ...theme };
    if (layout.title) {
      own.margin = { ...theme.margin, t: 40 };
      own.legend = { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" };
    }
    if (touch) own.dragmode = false; // or a finger on a chart could not scroll the page
    const title = typeof layout.title === "string" ? { title: { text: layout.title } } : {};
    return Plotly.react(
      element,
      data,
      { height: 400, ...layout, ...title, width: undefined, template: { layout: own } },
      { ...config, ...settings },
    );
  }

  const resettable = { modeBarButtons: [["resetViews", "toImage"]] };
  const resizing = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) {
      if (contentRect.width && Math.abs(contentRect.width - target._fullLayout.width) > 1) Plotly.Plots.resize(target);
    }
  });

  // A chart needs its width, so one behind a tab waits until the tab is shown.
  async function drawVisible() {
    for (const element of all(".chart, .tape")) {
      if (element.dataset.drawn || !element.offsetWidth) continue;
      element.dataset.drawn = "true";
      if (element.dataset.chart) await draw(element, unpack(charts[element.dataset.chart]), resettable);
      else await startTape(element.closest(".strategy"));
      resizing.observe(element);
    }
    document.body.dataset.ready = "true";
  }

  async function startTape(strategy) {
    const [element, select, caption] = [".tape", "select", ".tape-caption"].map((name) => strategy.querySelector(name));
    const tape = new Tape(element, { draw, colours, colour: strategy.dataset.colour });
    tape.onView = (text) => (caption.textContent = `${text} ${select.selectedOptions[0].dataset.caption}`);
    const load = (span) => tape.load(unpack(charts[select.value]), span);
    select.onchange = () => load();
    for (const button of all("[data-move]", strategy)) button.onclick = () => tape.move(button.dataset.move);
    for (const row of all(".trades tbody tr", strategy)) {
      const option = [...select.options].find((each) => select.hidden || each.dataset.asset === row.dataset.asset);
      if (!option) continue;
      row.classList.add("linked");
      row.onclick = () => {
        option.selected = true;
        load([Number(row.dataset.from), Number(row.dataset.to)]);
        element.scrollIntoView({ behavior: "smooth", block: "center" });
      };
    }
    await load();
  }

  const tabs = all("[role=tab]");
  for (const tab of tabs) {
    tab.onclick = () => {
      all(".strategy").forEach((panel, place) => {
        panel.classList.toggle("away", tabs[place] !== tab);
        tabs[place].setAttribute("aria-selected", tabs[place] === tab);
      });
      drawVisible();
    };
  }

  function sortBy(header) {
    const body = header.closest("table").tBodies[0];
    const rising = header.getAttribute("aria-sort") === "descending";
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", rising ? "ascending" : "descending");
    const keyed = [...body.rows].map((row) => {
      const { dataset, textContent: text } = row.cells[header.cellIndex];
      return { row, text, number: Number(dataset.order ?? text.replace(/[,%]/g, "")), blank: text === "-" };
    });
    const compare = (a, b) => (Number.isNaN(a.number - b.number) ? a.text.localeCompare(b.text) : a.number - b.number);
    keyed.sort((a, b) => a.blank - b.blank || (rising ? compare(a, b) : compare(b, a)));
    body.append(...keyed.map(({ row }) => row));
  }
  for (const header of all(".sortable th")) header.onclick = () => sortBy(header);

  drawVisible();
})();
