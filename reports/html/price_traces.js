// The Plotly traces of a candle chart. A group is a run of stored bars, [first, last], that is drawn as one.
"use strict";
class PriceTraces {
  static LISTED_FILLS = 6;

  constructor(data) {
    this.data = data;
    this.isDaily = data.times.every((time) => time.endsWith("T00:00:00.000"));
  }

  static number(value) {
    return value.toLocaleString("en-US", { maximumSignificantDigits: 7 });
  }

  static time(text, isDaily) {
    return isDaily && text.endsWith("T00:00:00.000") ? text.slice(0, 10) : text.replace("T", " ").replace(/(:00)?\.000$/, "");
  }

  static extreme(values, [first, last], sign) {
    let best = NaN;
    for (let bar = first; bar <= last; bar++) {
      if (values[bar] * sign > best * sign || Number.isNaN(best)) best = values[bar];
    }
    return best;
  }

  static range({ low, high }, group) {
    return [PriceTraces.extreme(low, group, -1), PriceTraces.extreme(high, group, 1)];
  }

  // Early bars may each stand for many candles, so the axis counts candles.
  candleOf(bar) {
    const { merged, width } = this.data;
    return Math.min(bar, merged) * width + Math.max(bar - merged, 0);
  }

  // Merged bars sit in the middle of their candles, so that lines and fills fall on them.
  middle([first, last]) {
    return (this.candleOf(first) + this.candleOf(last + 1) - 1) / 2;
  }

  // Open, high, low and close; or nothing, if the asset has no candle there.
  prices(group) {
    const { open, high, close } = this.data;
    let [first, last] = group;
    while (first <= last && Number.isNaN(high[first])) first++;
    while (first <= last && Number.isNaN(high[last])) last--;
    return first > last ? null : [open[first], ...PriceTraces.range(this.data, group).reverse(), close[last]];
  }

  candles(groups) {
    const traded = groups.filter((group) => this.prices(group));
    const prices = traded.map((group) => this.prices(group));
    const trace = { name: "price", showlegend: false, hoverinfo: "skip" };
    if (traded.length === 1) {
      // Plotly takes a candle's width from its neighbours, so one alone is drawn as its four prices.
      return { ...trace, type: "scatter", mode: "lines+markers", x: Array(4).fill(this.middle(traded[0])), y: prices[0] };
    }
    const side = (colour) => ({ line: { color: colour, width: 1 }, fillcolor: colour });
    const [open, high, low, close] = [0, 1, 2, 3].map((field) => prices.map((each) => each[field]));
    const x = traded.map((group) => this.middle(group));
    const text = traded.map(([first]) => PriceTraces.time(this.data.times[first], this.isDaily));
    return { ...trace, type: "candlestick", x, text, open, high, low, close, increasing: side("#8fcbb6"), decreasing: side("#e9a5a2") };
  }

  line(line, groups, colour, yaxis) {
    const isLevel = line.role !== "series" && line.role !== "position";
    const { x, y } = isLevel ? this.levelPoints(line, groups) : this.linePoints(line, groups);
    const style = { color: colour, width: isLevel ? 1.6 : 1.3 };
    const trace = { type: "scatter", mode: "lines", name: line.name, x, y, yaxis, line: style, hoverinfo: "skip" };
    if (line.role === "position") {
      Object.assign(trace, { fill: "tozeroy", fillcolor: `${colour}22`, showlegend: false });
      Object.assign(style, { shape: "hv", width: 1 });
      if (x.length > 1.3 * groups.length) style.color = `${colour}55`; // so dense that it is a band
    }
    return trace;
  }

  // Each group's low and high, in the order that the line is heading.
  linePoints(line, groups) {
    const [x, y] = [[], []];
    for (const group of groups) {
      const [low, high] = PriceTraces.range(line, group);
      const falling = group[0] === group[1] ? y.at(-1) > (low + high) / 2 : line.high[group[0]] > line.high[group[1]];
      for (const value of low < high ? (falling ? [high, low] : [low, high]) : [low]) {
        x.push(this.middle(group));
        y.push(value);
      }
    }
    return { x, y };
  }

  // A stroke across each group, so that a level that stood for one candle shows too.
  levelPoints(line, groups) {
    const [x, y] = [[], []];
    for (const group of groups) {
      for (const level of new Set(PriceTraces.range(line, group).filter(Number.isFinite))) {
        x.push(this.candleOf(group[0]) - 0.5, this.middle(group), this.candleOf(group[1] + 1) - 0.5, null);
        y.push(level, level, level, null);
      }
    }
    return { x, y };
  }

  marks(fills) {
    const { bar, price, units, kind } = this.data.fills;
    const size = fills.length > 150 ? 7 : 10;
    return ["entry", "exit"].map((name, isExit) => {
      const own = fills.filter((fill) => kind[fill] % 2 === isExit);
      const colours = own.map((fill) => (units[fill] > 0 ? "#087451" : "#b42318"));
      const symbol = own.map((fill) => (units[fill] > 0 ? "triangle-up" : "triangle-down"));
      return {
        type: "scatter",
        mode: "markers",
        name,
        x: own.map((fill) => this.middle([bar[fill], bar[fill]])),
        y: own.map((fill) => price[fill]),
        hoverinfo: "skip",
        marker: { size, symbol, color: isExit ? "#fff" : colours, line: { color: colours, width: 1.3 } },
      };
    });
  }

  // The only trace that answers the pointer, since Plotly would add every other's nearest point, however far off.
  tooltips(groups, fills) {
    const { bar } = this.data.fills;
    const closes = groups.map((group) => this.prices(group)?.[3]);
    let [next, height] = [0, closes.find(Number.isFinite)];
    const text = groups.map((group) => {
      const first = next;
      while (next < fills.length && bar[fills[next]] <= group[1]) next++;
      return this.describe(group, fills.slice(first, next)).join("<br>");
    });
    return {
      type: "scatter",
      mode: "lines",
      name: "tooltip",
      showlegend: false,
      line: { width: 0 },
      x: groups.map((group) => this.middle(group)),
      y: closes.map((close) => (height = close ?? height)),
      text,
      hoverinfo: "text",
    };
  }

  describe(group, fills) {
    const { number, time, range, LISTED_FILLS } = PriceTraces;
    const { times, lines } = this.data;
    const count = this.candleOf(group[1] + 1) - this.candleOf(group[0]);
    const start = time(times[group[0]], this.isDaily);
    const [open, high, low, close] = this.prices(group)?.map(number) ?? [];
    const texts = [`<b>${count > 1 ? `${number(count)} candles from ${start}` : start}</b>`];
    texts.push(...(open ? [`open ${open}, close ${close}`, `high ${high}, low ${low}`] : ["no candle"]));
    for (const line of lines) {
      const values = [...new Set(range(line, group).filter(Number.isFinite).map(number))];
      if (values.length) texts.push(`${line.name} ${values.join(" to ")}`);
    }
    const { price, units, kind, reasons, time: filled } = this.data.fills;
    for (const fill of fills.slice(0, LISTED_FILLS)) {
      const when = count > 1 || filled[fill] !== times[group[0]] ? `${time(filled[fill], this.isDaily)}: ` : "";
      const what = `${units[fill] > 0 ? "buy" : "sell"} ${number(Math.abs(units[fill]))} at ${number(price[fill])}`;
      texts.push(`${when}<b>${what}</b> (${reasons[kind[fill] >> 1]})`);
    }
    if (fills.length > LISTED_FILLS) texts.push(`and ${number(fills.length - LISTED_FILLS)} more`);
    return texts;
  }
}
