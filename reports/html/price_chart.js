// The candle chart. It draws only the span in view, merged to about as many bars as fit, and scales to it.
// Its x is the candle's number, labelled with times, so that nights and weekends take no room.
"use strict";
class PriceChart {
  static LEVELS = { stop_loss: "#d9433f", take_profit: "#15956b" };
  static MOST_MARKS = 400;

  constructor(element, page) {
    Object.assign(this, { element, page });
    element.addEventListener("pointerdown", (event) => (this.pointer = event.pointerType), true);
  }

  get width() {
    return Math.max(this.page.widthOf(this.element), 300);
  }

  // Shows `span` (two candles of the run) with some room around it, or else as much of the end as has legible fills.
  load(data, span) {
    this.data = data;
    this.traces = new PriceTraces(data);
    if (data.times.length > data.open.length) {
      const runTimes = data.times; // a portfolio's charts share them
      data.times = data.open.map((_, bar) => runTimes[data.first + this.candleOf(bar)]);
    }
    const [{ bar }, last] = [data.fills, data.times.length - 1];
    const legible = Math.max(Math.round(this.width / 24), 12);
    let [from, to] = [0, last];
    if (span) {
      const [entry, exit] = span.map((candle) => this.barOf(candle - data.first));
      const room = Math.max(Math.round((exit - entry) / 2), 20);
      [from, to] = [entry - room, exit + room];
    } else if (bar.length > 3 * legible) {
      to = Math.min(bar.at(-1) + 10, last);
      from = Math.min(bar.at(-legible) - 5, to - 2 * legible);
    }
    const isNew = !this.element.layout;
    const drawn = this.show(from, to, Boolean(span));
    if (isNew) this.listen();
    return drawn;
  }

  listen() {
    // The system counts the clicks. Plotly's own timer takes a tap for two, and misses two while it is busy drawing.
    const showWhole = (event) => {
      if (event.detail === 2 && this.pointer === "mouse" && event.target.closest(".draglayer")) this.move("whole");
    };
    this.element.addEventListener("mousedown", showWhole, true);
    this.element.on("plotly_relayout", (change) => {
      if (!("xaxis.range[0]" in change || "xaxis.range[1]" in change)) return;
      const [from, to] = this.element.layout.xaxis.range;
      this.show(this.barOf(Math.ceil(from)), this.barOf(Math.floor(to)));
    });
  }

  candleOf(bar) {
    return this.traces.candleOf(bar);
  }

  barOf(candle) {
    const { merged, width } = this.data;
    return Math.floor(candle < merged * width ? candle / width : candle - merged * (width - 1));
  }

  move(how) {
    const total = this.candleOf(this.data.times.length);
    const from = this.candleOf(this.from);
    const length = this.candleOf(this.to + 1) - from;
    const moves = { earlier: [1, -0.7], later: [1, 0.7], closer: [0.4, 0], wider: [2.5, 0], whole: [total, 0] };
    const [scale, shift] = moves[how];
    const wanted = Math.min(Math.max(Math.round(length * scale), 10), total);
    const start = Math.min(Math.max(Math.round(from + length * (0.5 + shift) - wanted / 2), 0), total - wanted);
    return this.show(this.barOf(start), this.barOf(start + wanted - 1));
  }

  // Runs of stored bars, [first, last], that each hold `size` candles.
  groups(bars) {
    const { merged, width } = this.data;
    const unit = this.from < merged ? width : 1;
    const size = Math.ceil((this.candleOf(this.to + 1) - this.candleOf(this.from)) / bars / unit) * unit;
    const groups = [];
    for (let bar = this.from, previous = -1; bar <= this.to; bar++) {
      const group = Math.floor((this.candleOf(bar) - this.candleOf(this.from)) / size);
      if (group === previous) groups.at(-1)[1] = bar;
      else groups.push([bar, bar]);
      previous = group;
    }
    return { groups, size };
  }

  // Where the year, month, day, hour or minute turns: the longest of these that turns often enough in view.
  ticks() {
    const { times } = this.data;
    const labels = Math.max((this.width - 60) / 105, 2);
    const room = (this.candleOf(this.to + 1) - this.candleOf(this.from)) / labels;
    let [turns, length] = [[], 0];
    for (length of [4, 7, 10, 13, 16, 23]) {
      turns = [];
      for (let bar = this.from; bar <= this.to; bar++) {
        const turned = bar ? !times[bar].startsWith(times[bar - 1].slice(0, length)) : length >= 10;
        if (turned && !(this.candleOf(bar) - this.candleOf(turns.at(-1)) < room)) turns.push(bar);
      }
      if (turns.length >= (this.width < 600 ? 2 : 4)) break;
    }
    const allMidnight = turns.every((bar) => times[bar].endsWith("T00:00:00.000"));
    const shown = length <= 10 ? length : allMidnight ? 10 : length === 23 ? 19 : 16;
    return {
      tickvals: turns.map((bar) => this.candleOf(bar)),
      ticktext: turns.map((bar) => times[bar].slice(0, shown).replace("T", "<br>")),
    };
  }

  layout(panels) {
    const [main, lesser, gap] = [this.width < 600 ? 280 : 350, 78, 16];
    const height = main + panels.length * (lesser + gap);
    const layout = {
      height: height + 60,
      showlegend: true,
      hovermode: "x",
      hoverdistance: -1,
      hoverlabel: { align: "left" },
      uirevision: undefined, // the span in view is ours to keep
      hoversubplots: "axis",
      legend: { uirevision: "kept" },
      xaxis: {
        anchor: `y${panels.length + 1}`,
        range: [this.candleOf(this.from) - 1, this.candleOf(this.to + 1)],
        ...this.ticks(),
        tickangle: 0,
        zeroline: false,
        showspikes: true,
        spikemode: "across",
        rangeslider: { visible: false },
      },
      yaxis: { domain: [1 - main / height, 1], fixedrange: true, tickformat: ",.7~r" },
    };
    panels.forEach((name, place) => {
      const bottom = ((panels.length - 1 - place) * (lesser + gap)) / height;
      layout[`yaxis${place + 2}`] = {
        domain: [bottom, bottom + lesser / height],
        title: { text: name.length > 14 ? `${name.slice(0, 13)}…` : name },
        fixedrange: true,
        nticks: 4,
      };
    });
    return layout;
  }

  show(from, to, isChosen = true) {
    this.view = { from, to, isChosen };
    return this.redraw();
  }

  // Paper cannot be zoomed, so it gets the whole run unless the reader has chosen a span.
  redraw() {
    const { times, lines, fills } = this.data;
    const { from, to } = this.page.isPrinting() && !this.view.isChosen ? { from: 0, to: Infinity } : this.view;
    this.to = Math.min(Math.max(to, 0), times.length - 1);
    this.from = Math.max(Math.min(from, this.to - 4), 0);
    const { groups, size } = this.groups(this.width / 3.5);
    const fine = this.groups(this.width).groups;
    const panels = [...new Set(lines.map((line) => line.panel).filter(Boolean))];
    const roles = { ...PriceChart.LEVELS, position: this.page.colour };
    const series = lines.filter((line) => line.role === "series");
    const curves = lines.map((line) => {
      const colour = roles[line.role] ?? this.page.colours[series.indexOf(line) % this.page.colours.length];
      return this.traces.line(line, fine, colour, line.panel ? `y${panels.indexOf(line.panel) + 2}` : "y");
    });
    const inView = fills.bar.flatMap((bar, fill) => (bar >= this.from && bar <= this.to ? [fill] : []));
    const crowded = inView.length > PriceChart.MOST_MARKS;
    this.onView(this.caption(size, crowded));
    const marks = this.traces.marks(crowded ? [] : inView);
    const data = [this.traces.candles(groups), ...curves, ...marks, this.traces.tooltips(groups, inView)];
    return this.page.draw(this.element, { data, layout: this.layout(panels) }, { doubleClick: false });
  }

  caption(size, crowded) {
    const { times, total, merged, width, fills, allFills, hidden } = this.data;
    const count = (number) => number.toLocaleString("en-US");
    const [shown, stored] = [this.candleOf(this.to + 1) - this.candleOf(this.from), this.candleOf(times.length)];
    const span = shown < total ? `${count(shown)} of ${count(total)} candles` : "the whole run";
    const whole = times.length - merged;
    return [
      `Showing ${span}${size > 1 ? `, ${count(size)} candles to a bar` : ""}.`,
      crowded && (this.page.isPrinting() ? "The fills are too many to mark." : "Zoom in to see the fills."),
      !crowded && "Triangles point up for buys and down for sells; exits are hollow.",
      stored < total && "The page holds only the stretch around this asset's trades.",
      merged && `${whole > width ? `All but the last ${count(whole)} candles` : "Candles"} are stored ${count(width)} to a bar, with their highs and lows kept.`,
      fills.bar.length < allFills &&
        `${count(fills.bar.length)} of ${count(allFills)} fills are stored: the latest, and the largest of each earlier stretch.`,
      hidden.length && `Not drawn: ${hidden.slice(0, 8).join(", ")}${hidden.length > 8 ? " and more" : ""}.`,
    ].filter(Boolean).join(" ");
  }
}
