// Draws each .chart from its data-chart, on uPlot's axes. Every figure comes with the data: none is worked out here.
(() => {
  const HEIGHT = 190, PRINTED_WIDTH = 640, FEWEST_PERIODS = 10, DAY = 86400;
  const charts = new Map();
  const element = (tag, properties, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };
  const iso = seconds => new Date(seconds * 1000).toISOString();
  const time = seconds => `${iso(seconds).slice(0, 19).replace("T", " ").replace(/:00$/, "")} UTC`;
  const number = (value, digits = 3) => value.toLocaleString("en", { maximumSignificantDigits: digits });
  const spanOf = ({ lines, seconds }) => [
    Math.min(...lines.map(line => line.start[0])), Math.max(...lines.map(line => line.start.at(-1) + seconds))];

  class Chart {
    constructor(root) {
      this.root = root;
      this.read();
      const button = (text, onclick) => element("button", { type: "button", onclick }, text);
      this.key = element("span", { className: "key" });
      this.readout = element("p", { className: "readout" });
      const picture = element("div", { role: "img", ariaLabel: `Trend of ${this.spec.title}` });
      root.replaceChildren(element("div", { className: "bar" }, this.key, element("span", { className: "zoom" },
        button("Zoom in", () => this.zoomBy(0.5)), button("Zoom out", () => this.zoomBy(2)),
        button("All", () => this.zoomTo(this.whole)))), picture, this.readout);
      const axis = { stroke: () => this.colour("neutral"), font: "11px system-ui, sans-serif", ticks: { show: false } };
      const grid = { stroke: () => this.colour("grid"), width: 1 };
      this.plot = new uPlot({
        width: root.clientWidth, height: HEIGHT, legend: { show: false }, padding: [8, 30, 0, 0],
        tzDate: seconds => uPlot.tzDate(new Date(seconds * 1000), "Etc/UTC"),
        series: [{}, {}],
        scales: { x: { range: () => this.range }, y: { range: () => this.heights() } },
        axes: [
          { ...axis, size: 26, space: 85, grid: { show: false },
            values: (_, ticks, __, ___, step) => ticks.map(at => at % DAY ? iso(at).slice(11, step < 60 ? 19 : 16) : iso(at).slice(0, 10)) },
          { ...axis, grid, size: (_, texts) => 16 + 6.5 * Math.max(3, ...(texts ?? []).map(text => text.length)),
            values: (_, ticks) => ticks.map(value => this.shown(value, 6)) },
        ],
        cursor: { y: false, points: { show: false }, drag: { setScale: false, dist: 8 }, bind: { dblclick: () => () => this.zoomTo(this.whole) } },
        hooks: {
          draw: [plot => this.draw(plot)],
          setCursor: [plot => this.describe(plot)],
          setSelect: [plot => {
            const { left, width } = plot.select;
            if (width) this.zoomTo([left, left + width].map(x => plot.posToVal(x, "x")));
            plot.setSelect({ width: 0, height: 0 }, false);
          }],
        },
      }, [this.whole, [null, null]], picture);
      this.redraw();
    }

    read() {
      this.spec = JSON.parse(this.root.dataset.chart);
      this.spec.forecasts ??= [];
      const spans = [...this.spec.levels.map(spanOf), ...this.spec.forecasts.map(({ start, end }) => [start, end])];
      this.whole = [Math.min(...spans.map(span => span[0])), Math.max(...spans.map(span => span[1]))];
    }

    // Until the reader zooms: a finding's window with a good stretch before it, or else everything.
    get range() {
      const [first, last] = this.whole, began = this.spec.shaded?.[0];
      const before = began && Math.max(2 * (last - began), 20 * this.spec.levels[0].seconds);
      return this.zoomed ?? [began ? Math.max(first, Math.min(began, last) - before) : first, last];
    }

    // Long periods are steadier, so shorter ones are drawn only where those would be too few.
    get level() {
      const [from, to] = this.range, { levels } = this.spec;
      const reaching = levels.filter(level => spanOf(level)[0] <= from || level === levels.at(-1));
      return reaching.findLast(level => to - from >= FEWEST_PERIODS * level.seconds) ?? reaching[0];
    }

    zoomTo([from, to]) {
      const [first, last] = this.whole, least = 3 * this.spec.levels[0].seconds;
      const length = Math.min(Math.max(to - from, least), last - first), end = Math.max(Math.min(to, last), first + length);
      this.zoomed = [end - length, end];
      if (length === last - first) this.zoomed = this.whole;
      this.redraw();
    }

    // About the newest decisions that are measured, if they are in view.
    zoomBy(factor) {
      const [from, to] = this.range, about = Math.max(from, Math.min(to, spanOf(this.level)[1]));
      this.zoomTo([about - factor * (about - from), about + factor * (to - about)]);
    }

    redraw(width = this.root.clientWidth) {
      const all = this.zoomed === this.whole;
      this.read();
      if (all) this.zoomed = this.whole;
      const { lines, period } = this.level, names = lines.length > 1 || lines[0].name !== "default" ? lines : [];
      this.key.replaceChildren(`each point is ${period}`, ...names.map(line => element("bdi", { className: line.colour }, line.name)));
      Object.assign(this.root.dataset, { from: time(this.range[0]), to: time(this.range[1]) });
      this.plot.batch(() => {
        this.plot.setSize({ width, height: HEIGHT });
        this.plot.setData([this.range, [null, null]]);
      });
      this.describe(this.plot);
    }

    colour(name) {
      const probe = this.root.appendChild(element("i", { className: name }));
      const { color } = getComputedStyle(probe);
      probe.remove();
      return color;
    }

    shown(value, digits) {
      return number(value * this.spec.factor, digits) + this.spec.unit;
    }

    // The estimates and limits in view, and most of the ranges: a period with few cases spans everything.
    heights() {
      const [from, to] = this.range, { lines, seconds } = this.level;
      const column = name => lines.flatMap(line => line[name].filter(
        (value, at) => value !== null && line.start[at] < to && line.start[at] + seconds > from)).sort((a, b) => a - b);
      const [lower, upper] = [column("lower"), column("upper")];
      const values = [...column("estimate"), ...this.spec.forecasts.map(each => each.estimate), ...this.spec.limits, ...lower.slice(lower.length / 10), ...upper.slice(0, Math.ceil(0.9 * upper.length))];
      if (!values.length) return [0, 1];
      const low = Math.min(...values), high = Math.max(...values), margin = 0.08 * (high - low) || 0.01;
      return [low < 0 ? low - margin : Math.max(low - margin, 0), high + margin];
    }

    draw(plot) {
      const { ctx, bbox } = plot, { lines, seconds } = this.level, pixel = uPlot.pxRatio;
      const x = value => plot.valToPos(value, "x", true), y = value => plot.valToPos(value, "y", true);
      const box = (colour, opacity, left, right, top, bottom) => {
        Object.assign(ctx, { fillStyle: colour, globalAlpha: opacity });
        ctx.fillRect(Math.round(left), top, Math.round(right) - Math.round(left), bottom - top);
      };
      ctx.save();
      ctx.beginPath();
      ctx.rect(bbox.left, bbox.top - 3 * pixel, bbox.width, bbox.height + 6 * pixel);
      ctx.clip();
      if (this.spec.shaded) {
        const [from, to] = this.spec.shaded;
        box(this.colour("confirmed"), 0.14, x(from ?? this.whole[0]), x(to ?? this.whole[1]), bbox.top, bbox.top + bbox.height);
      }
      const together = lines.filter(line => line.start.at(-1) >= lines.at(-1).start.at(-1)).length, faintness = Math.min(2 / together, 1);
      for (const line of lines) {
        const colour = this.colour(line.colour), curve = new Path2D(), dots = new Path2D();
        line.start.forEach((start, at) => {
          for (const [kind, opacity] of [["worst_", 0.05], ["", 0.11]]) {
            const lower = line[`${kind}lower`][at], upper = line[`${kind}upper`][at];
            if (lower !== null) box(colour, opacity * faintness, x(start), x(start + seconds), y(upper), y(lower));
          }
          if (line.estimate[at] === null) return; // undefined leaves a gap
          const point = [x(start + seconds / 2), y(line.estimate[at])];
          curve[line.estimate[at - 1] == null ? "moveTo" : "lineTo"](...point);
          dots.moveTo(...point);
          dots.arc(...point, 1.8 * pixel, 0, 2 * Math.PI);
        });
        Object.assign(ctx, { globalAlpha: 1, strokeStyle: colour, fillStyle: colour, lineWidth: 1.5 * pixel, lineJoin: "round" });
        ctx.stroke(curve);
        ctx.fill(dots);
      }
      ctx.setLineDash([6 * pixel, 4 * pixel]);
      for (const { colour, start, end, estimate, lower, upper } of this.spec.forecasts) {
        Object.assign(ctx, { strokeStyle: this.colour(colour), globalAlpha: 0.5, lineWidth: pixel });
        ctx.strokeRect(x(start), y(upper), x(end) - x(start), y(lower) - y(upper));
        Object.assign(ctx, { globalAlpha: 1, lineWidth: 2 * pixel });
        ctx.stroke(new Path2D(`M${x(start)} ${y(estimate)}H${x(end)}`));
      }
      Object.assign(ctx, { globalAlpha: 1, strokeStyle: this.colour("ink"), lineWidth: 1.25 * pixel });
      ctx.setLineDash([2 * pixel, 3 * pixel]);
      for (const limit of this.spec.limits) ctx.stroke(new Path2D(`M${bbox.left} ${y(limit)}h${bbox.width}`));
      ctx.restore();
    }

    describe(plot) {
      const { lines, seconds } = this.level, pointed = plot.cursor.left >= 0 ? plot.posToVal(plot.cursor.left, "x") : NaN;
      let began;
      const parts = lines.flatMap(line => {
        const at = line.start.findIndex(start => start <= pointed && pointed < start + seconds);
        if (at < 0) return [];
        began = line.start[at];
        const cases = line.denominator[at].toLocaleString("en"), estimate = line.estimate[at];
        const counts = this.spec.unit ? `${line.numerator[at].toLocaleString("en")} of ${cases}` : `${cases} cases`;
        return [" · ", element("bdi", {}, line.name), ` ${estimate === null ? "undefined" : this.shown(estimate)} (${counts})`];
      });
      const marks = [this.spec.shaded && "Red: the finding.", this.spec.limits.length && "Dotted: the budget.", this.spec.forecasts.length && "Dashed: forecast."];
      const hint = ["Bands: ranges.", ...marks, "UTC. Drag to zoom."].filter(Boolean).join(" ");
      this.readout.replaceChildren(...parts.length ? [`From ${time(began)}`, ...parts] : [hint]);
    }
  }

  const resized = new ResizeObserver(entries => entries.forEach(({ target }) => {
    const chart = charts.get(target);
    if (chart && !printing() && target.clientWidth && chart.plot.width !== target.clientWidth) chart.redraw();
  }));
  const printing = () => document.documentElement.classList.contains("printing");

  function drawAll() {
    for (const [root, chart] of charts) {
      if (root.isConnected) continue;
      chart.plot.destroy();
      resized.unobserve(root);
      charts.delete(root);
    }
    for (const root of document.querySelectorAll(".chart")) {
      if (charts.has(root)) charts.get(root).redraw(printing() ? PRINTED_WIDTH : undefined);
      else charts.set(root, new Chart(root));
      resized.observe(root);
    }
  }

  // A canvas is printed as it is, so it is first drawn for white paper.
  for (const [name, state] of [["beforeprint", true], ["afterprint", false]]) {
    addEventListener(name, () => {
      document.documentElement.classList.toggle("printing", state);
      drawAll();
    });
  }
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
  addEventListener("updated", drawAll);
  drawAll();
})();
