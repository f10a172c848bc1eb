// Draws the charts, and works the tabs and the tables.
(() => {
  "use strict";
  const { charts, arrays } = JSON.parse(document.getElementById("data").textContent);
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];

  // Plotly would move a number of milliseconds into the reader's zone, and leaves text as it is.
  const clock = (time) => (Number.isFinite(time) ? new Date(time).toISOString().slice(0, -1) : null);

  const arrayTypes = { i2: Int16Array, i4: Int32Array, f4: Float32Array, f8: Float64Array, time: Float64Array };
  const read = (kind, place) =>
    new arrayTypes[kind](Uint8Array.from(atob(arrays[place]), (character) => character.charCodeAt(0)).buffer);

  // `repeats` has the place and the length of each value that stands for a run of equal ones.
  function expand(values, repeats) {
    const numbers = [];
    let next = 0;
    values.forEach((value, place) => {
      const count = repeats[next] === place ? repeats[(next += 2) - 1] : 1;
      for (let copy = 0; copy < count; copy++) numbers.push(value);
    });
    return numbers;
  }

  function unpack(value) {
    if (Array.isArray(value)) return value.map(unpack);
    if (value === null || typeof value !== "object") return value;
    if (!("$" in value)) return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, unpack(part)]));
    const [kind, place, repeats] = value.$;
    const numbers = expand(read(kind, place), repeats === undefined ? [] : read("i4", repeats));
    return kind === "time" ? numbers.map(clock) : numbers;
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
    margin: { l: 40, r: 22, t: 12, b: 28 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom", tracegroupgap: 0 },
    hoverlabel: { bgcolor: "#fff", bordercolor: "#cfd4dc", font: { color: "#182230" }, namelength: 40 },
    modebar: { bgcolor: "rgba(255,255,255,0.8)", color: "#98a2b3", activecolor: "#182230" },
    xaxis: { ...axis, spikecolor: "#98a2b3", spikethickness: -1, spikedash: "dot" },
    yaxis: axis,
  };
  const touch = matchMedia("(pointer: coarse)").matches;
  const config = { displaylogo: false, showTips: false, displayModeBar: !touch && "hover", modeBarButtons: [["toImage"]] };

  // In pixels. Charts are drawn this wide and then scaled to the paper; tables shrink to fit the narrowest usual one.
  const [PAPER_CHART, PAPER_TABLE] = [700, 600];
  const isPrinting = () => document.body.classList.contains("printing");
  const widthOf = (element) => (isPrinting() ? PAPER_CHART : element.offsetWidth);

  function draw(element, { data = [], layout = {} }, settings = { modeBarButtons: [["resetViews", "toImage"]] }) {
    const own = { ...theme };
    if (layout.title) {
      own.margin = { ...theme.margin, t: 40 };
      own.legend = { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" };
    }
    if (touch) own.dragmode = false; // or a finger on a chart could not scroll the page
    const title = typeof layout.title === "string" ? { title: { text: layout.title } } : {};
    const size = { width: widthOf(element), height: layout.height ?? 400 };
    const whole = { uirevision: "kept", ...layout, ...title, ...size, template: { layout: own } };
    const drawn = Plotly.react(element, data, whole, { ...config, ...settings });
    element.style.setProperty("--shape", size.width / size.height);
    for (const svg of all(".main-svg", element)) {
      if (isPrinting()) svg.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
      else svg.removeAttribute("viewBox");
    }
    return drawn;
  }

  const page = { draw, colours, widthOf, isPrinting, all };
  const painters = new Map(); // by element, the function that draws it as it now should be

  function painterOf(element) {
    if (element.matches(".tape")) return startPriceChart(element.closest(".strategy"));
    const figure = () => unpack(charts[element.dataset.chart]);
    return element.closest("#equity") ? startEquityChart(element, figure, page) : () => draw(element, figure());
  }

  const resizing = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (target.offsetWidth && Math.abs(widthOf(target) - target.layout.width) > 1) painters.get(target)();
    }
  });

  // A chart needs its width, so one behind a tab waits until the tab is shown. Printing cannot wait for a promise.
  function drawVisible() {
    const drawn = [];
    for (const element of all(".chart, .tape")) {
      if (!element.offsetWidth || element.layout?.width === widthOf(element)) continue;
      const isNew = !painters.has(element);
      if (isNew) painters.set(element, painterOf(element));
      drawn.push(painters.get(element)());
      if (isNew && element.closest(".weights")) {
        const list = element.closest(".strategy").querySelector(".holdings");
        startHoldings(list, element, unpack(charts[list.dataset.snapshots]), page);
      }
      resizing.observe(element);
    }
    return Promise.all(drawn);
  }

  function startPriceChart(strategy) {
    const [element, select, caption] = [".tape", "select", ".tape-caption"].map((name) => strategy.querySelector(name));
    const chart = new PriceChart(element, { ...page, colour: strategy.dataset.colour });
    chart.onView = (text) => (caption.textContent = text);
    const load = (span) => {
      if (!select.hidden) strategy.querySelector(".charted").textContent = `: ${select.selectedOptions[0].textContent}`;
      return chart.load(unpack(charts[select.value]), span);
    };
    select.onchange = () => load();
    for (const button of all("[data-move]", strategy)) button.onclick = () => chart.move(button.dataset.move);
    const options = new Map([...select.options].map((option) => [option.textContent, option]));
    const optionOf = (row) => row && options.get(row.dataset.asset);
    for (const row of all("tr[data-asset]", strategy)) row.classList.toggle("linked", Boolean(optionOf(row)));
    strategy.onclick = ({ target }) => {
      const row = target.closest("tr");
      if (!optionOf(row)) return;
      optionOf(row).selected = true;
      load(row.dataset.from && [Number(row.dataset.from), Number(row.dataset.to)]);
      element.scrollIntoView({ behavior: "smooth", block: "center" });
    };
    return () => (chart.data ? chart.redraw() : load());
  }

  function layOut(forPaper) {
    if (forPaper === isPrinting()) return;
    document.body.classList.toggle("printing", forPaper);
    drawVisible();
    if (!forPaper) return;
    const tables = all("table");
    for (const table of tables) table.style.width = "min-content";
    const widths = tables.map((table) => table.offsetWidth);
    tables.forEach((table, place) => (table.style.cssText = `--fit: ${Math.min(PAPER_TABLE / widths[place], 1)}`));
  }
  // Some programs only switch the medium. Chromium switches it to and fro while it prints, so the events go first.
  const paper = matchMedia("print");
  let isPrintJob = false;
  addEventListener("beforeprint", () => layOut((isPrintJob = true)));
  addEventListener("afterprint", () => layOut((isPrintJob = false)));
  paper.onchange = () => layOut(isPrintJob || paper.matches);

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

  layOut(paper.matches);
  drawVisible().then(() => (document.body.dataset.ready = "true"));
})();
