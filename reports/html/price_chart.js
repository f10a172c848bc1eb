// The candle chart. It draws only the span in view, merged to about as many bars as fit, and scales to it.
// Its x is the candle's number, labelled with times, so that nights and weekends take no room.
"use strict";
class Tape {
  static GAIN = "#15956b";
  static LOSS = "#d9433f";
  static MOST_MARKS = 400;

  constructor(element, page) {
    Object.assign(this, { element, page });
  }

  // Shows `span` (two candles) with some room around it, or else as much of the end as has legible fills.
  async load(data, span) {
    this.data = data;
    const last = data.times.length - 1;
    const { bucket } = data.fills;
    const legible = Math.max(Math.round(this.element.offsetWidth / 24), 12);
    if (span) {
      const [from, to] = span.map((candle) => this.barOf(candle));
      const room = Math.max(Math.round((to - from) / 2), 20);
      await this.show(from - room, to + room);
    } else if (bucket.length > 3 * legible) {
      const to = Math.min(bucket.at(-1) + 10, last);
      await this.show(Math.min(bucket.at(-legible) - 5, to - 2 * legible), to);
    } else {
      await this.show(0, last);
    }
    this.element.removeAllListeners("plotly_relayout");
    this.element.removeAllListeners("plotly_doubleclick");
    this.element.on("plotly_doubleclick", () => this.move("whole"));
    this.element.on("plotly_relayout", (change) => {
      if (!("xaxis.range[0]" in change || "xaxis.range[1]" in change)) return;
      const [from, to] = this.element.layout.xaxis.range;
      this.show(this.barOf(Math.ceil(from)), this.barOf(Math.floor(to)));
    });
  }

  // Early bars may each stand for many candles, so moves are measured in candles.
  candleOf(bar) {
    const { merged, width } = this.data;
    return Math.min(bar, merged) * width + Math.max(bar - merged, 0);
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

  static extreme(values, [first, last], sign) {
    let best = NaN;
    for (let bar = first; bar <= last; bar++) {
      if (values[bar] * sign > best * sign || Number.isNaN(best)) best = values[bar];
    }
    return best;
  }

  // Merged bars sit in the middle of their candles, so that lines and fills fall on them.
  middle([first, last]) {
    return (this.candleOf(first) + this.candleOf(last + 1) - 1) / 2;
  }

  candles(groups) {
    const { open, high, low, close } = this.data;
    const traded = groups.filter((group) => !Number.isNaN(Tape.extreme(high, group, 1)));
    if (traded.length === 1) {
      // Plotly takes a candle's width from its neighbours, so one alone is drawn as its four prices.
      const y = [open, high, low, close].map((prices) => prices[traded[0][0]]);
      const x = y.map(() => this.middle(traded[0]));
      return { type: "scatter", mode: "lines+markers", name: "price", showlegend: false, x, y };
    }
    const side = (colour) => ({ line: { color: colour, width: 1 }, fillcolor: colour });
    return {
      type: "candlestick",
      name: "price",
      showlegend: false,
      x: traded.map((group) => this.middle(group)),
      text: traded.map(([first]) => this.data.times[first].replace("T", " ").replace(/(:00)?\.000$/, "")),
      hoverinfo: "y+text",
      open: traded.map(([first]) => open[first]),
      high: traded.map((group) => Tape.extreme(high, group, 1)),
      low: traded.map((group) => Tape.extreme(low, group, -1)),
      close: traded.map(([, last]) => close[last]),
      increasing: side("#8fcbb6"),
      decreasing: side("#e9a5a2"),
    };
  }

  // Each group's low and high, in the order that the line is heading.
  line(line, groups, colour, yaxis) {
    const [x, y] = [[], []];
    for (const group of groups) {
      const [low, high] = [Tape.extreme(line.low, group, -1), Tape.extreme(line.high, group, 1)];
      const falling = group[0] === group[1] ? y.at(-1) > (low + high) / 2 : line.high[group[0]] > line.high[group[1]];
      for (const value of low < high ? (falling ? [high, low] : [low, high]) : [low]) {
        x.push(this.middle(group));
        y.push(value);
      }
    }
    const trace = { type: "scatter", mode: "lines", name: line.name, x, y, yaxis, line: { color: colour, width: 1.3 } };
    if (line.role === "position") {
      Object.assign(trace, { fill: "tozeroy", fillcolor: `${colour}22`, showlegend: false });
      Object.assign(trace.line, { shape: "hv", width: 1 });
      if (x.length > 1.3 * groups.length) trace.line.color = `${colour}55`; // so dense that it is a band
    } else if (line.role !== "series") {
      Object.assign(trace.line, { shape: "hvh", dash: "dot", width: 1.6 });
    }
    return trace;
  }

  marks(fills) {
    const { bucket, price, units, kind, reasons } = this.data.fills;
    const digits = (value) => Number(Math.abs(value).toPrecision(7));
    const size = fills.length > 150 ? 7 : 10;
    return ["entry", "exit"].map((name, isExit) => {
      const own = fills.filter((fill) => kind[fill] % 2 === isExit);
      const colours = own.map((fill) => (units[fill] > 0 ? "#087451" : "#b42318"));
      return {
        type: "scatter",
        mode: "markers",
        name,
        x: own.map((fill) => this.middle([bucket[fill], bucket[fill]])),
        y: own.map((fill) => price[fill]),
        text: own.map((fill) => {
          const verb = units[fill] > 0 ? "buy" : "sell";
          return `${verb} ${digits(units[fill])} at ${digits(price[fill])} (${reasons[kind[fill] >> 1]})`;
        }),
        hovertemplate: "%{text}",
        marker: {
          size,
          symbol: own.map((fill) => (units[fill] > 0 ? "triangle-up" : "triangle-down")),
          color: isExit ? "#fff" : colours,
          line: { color: colours, width: 1.3 },
        },
      };
    });
  }

  // Where the year, month, day, hour or minute turns: the longest of these that turns often enough in view.
  ticks() {
    const { times } = this.data;
    const labels = Math.max((this.element.offsetWidth - 60) / 105, 2);
    const room = (this.candleOf(this.to + 1) - this.candleOf(this.from)) / labels;
    let [turns, length] = [[], 0];
    for (length of [4, 7, 10, 13, 16, 23]) {
      turns = [];
      for (let bar = this.from; bar <= this.to; bar++) {
        const turned = bar ? !times[bar].startsWith(times[bar - 1].slice(0, length)) : length >= 10;
        if (turned && !(this.candleOf(bar) - this.candleOf(turns.at(-1)) < room)) turns.push(bar);
      }
      if (turns.length >= (this.element.offsetWidth < 600 ? 2 : 4)) break;
    }
    const allMidnight = turns.every((bar) => times[bar].endsWith("T00:00:00.000"));
    const shown = length <= 10 ? length : allMidnight ? 10 : length === 23 ? 19 : 16;
    return {
      tickvals: turns.map((bar) => this.candleOf(bar)),
      ticktext: turns.map((bar) => times[bar].slice(0, shown).replace("T", "<br>")),
    };
  }

  layout(panels) {
    const [main, lesser, gap] = [this.element.offsetWidth < 600 ? 280 : 350, 78, 16];
    const height = main + panels.length * (lesser + gap);
    const layout = {
      height: height + 60,
      showlegend: true,
      hovermode: "x unified",
      hoversubplots: "axis",
      legend: { uirevision: "kept" },
      xaxis: {
        anchor: `y${panels.length + 1}`,
        range: [this.candleOf(this.from) - 1, this.candleOf(this.to + 1)],
        ...this.ticks(),
        tickangle: 0,
        zeroline: false,
        unifiedhovertitle: { text: "Candle %{x:,.0f}" },
        rangeslider: { visible: false },
      },
      yaxis: { domain: [1 - main / height, 1], fixedrange: true, hoverformat: ",.7~g", exponentformat: "none" },
    };
    panels.forEach((name, place) => {
      const bottom = ((panels.length - 1 - place) * (lesser + gap)) / height;
      layout[`yaxis${place + 2}`] = {
        domain: [bottom, bottom + lesser / height],
        title: { text: name.length > 14 ? `${name.slice(0, 13)}…` : name },
        fixedrange: true,
        nticks: 4,
        hoverformat: ",.7~g",
      };
    });
    return layout;
  }

  show(from, to) {
    const { times, lines, fills } = this.data;
    this.to = Math.min(Math.max(to, 0), times.length - 1);
    this.from = Math.max(Math.min(from, this.to - 4), 0);
    const width = Math.max(this.element.offsetWidth, 300);
    const { groups, size } = this.groups(width / 3.5);
    const fine = this.groups(width).groups;
    const panels = [...new Set(lines.map((line) => line.panel).filter(Boolean))];
    const roles = { stop_loss: Tape.LOSS, take_profit: Tape.GAIN, position: this.page.colour };
    const series = lines.filter((line) => line.role === "series");
    const traces = lines.map((line) => {
      const colour = roles[line.role] ?? this.page.colours[series.indexOf(line) % this.page.colours.length];
      return this.line(line, fine, colour, line.panel ? `y${panels.indexOf(line.panel) + 2}` : "y");
    });
    const inView = fills.bucket.flatMap((bar, fill) => (bar >= this.from && bar <= this.to ? [fill] : []));
    const crowded = inView.length > Tape.MOST_MARKS;
    const count = (number) => number.toLocaleString("en-US");
    const [shown, total] = [this.candleOf(this.to + 1) - this.candleOf(this.from), this.candleOf(times.length)];
    this.onView(
      (shown < total ? `Showing ${count(shown)} of ${count(total)} candles` : "Showing the whole run") +
        (size > 1 ? `, ${count(size)} candles to a bar. ` : ". ") +
        (crowded ? "Zoom in to see the fills." : "Triangles point up for buys and down for sells; exits are hollow."),
    );
    const data = [this.candles(groups), ...traces, ...this.marks(crowded ? [] : inView)];
    return this.page.draw(this.element, { data, layout: this.layout(panels) }, { doubleClick: false });
  }
}
