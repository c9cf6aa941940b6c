// Draws each .chart from the JSON inside it: those near the screen first, and folded ones once they open.

const theme = name => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faint = (colour, opacity) => theme(colour) + Math.round(255 * opacity).toString(16).padStart(2, "0");
const axis = settings => ({ fixedrange: true, zeroline: false, gridcolor: theme("rule"), ...settings });
const limitLine = position => ({ type: "line", line: { color: theme("ink"), width: 1.5, dash: "dot" }, ...position });

function forestFigure({ rows, limits, factor, unit }) {
  const height = Number(theme("mark") || 0.5);
  const data = [];
  for (const colour of new Set(rows.map(row => row[0]))) {
    const mine = rows
      .map(([own, few, ...values], at) => ({ own, few, y: at + height, x: values.map(v => v === null ? null : v * factor) }))
      .filter(row => row.own === colour);
    const bars = (from, line) => ({
      mode: "lines", line,
      x: mine.flatMap(row => [row.x[from], row.x[from + 1], null]),
      y: mine.flatMap(row => [row.y, row.y, null]),
    });
    data.push(bars(3, { color: faint(colour, 0.22), width: 11 }), bars(1, { color: theme(colour), width: 2 }), {
      mode: "markers", cliponaxis: false, x: mine.map(row => row.x[0]), y: mine.map(row => row.y),
      marker: { size: 7, color: mine.map(row => row.few ? "#fff" : theme(colour)), line: { color: theme(colour), width: 1.5 } },
    });
  }
  // A cohort with too few cases spans everything, and would squeeze the others into a corner.
  const telling = rows.filter(([, few, estimate]) => !few && estimate !== null);
  const shown = [...limits, ...rows.map(row => row[2]), ...(telling.length ? telling : rows).flatMap(row => row.slice(3))]
    .filter(value => value !== null).map(value => value * factor);
  const low = shown.reduce((a, b) => Math.min(a, b), Infinity), high = shown.reduce((a, b) => Math.max(a, b), -Infinity);
  const margin = 0.04 * (high - low) || 1;
  const narrow = height !== 0.5;
  return {
    data,
    layout: {
      margin: { l: 6, r: 6, t: 0, b: parseFloat(theme("axis")) },
      xaxis: axis({ range: shown.length ? [low - margin, high + margin] : [0, factor], ticksuffix: unit, nticks: 6, showgrid: !narrow, zeroline: low < 0 && !narrow, zerolinecolor: faint("muted", 0.5) }),
      yaxis: axis({ range: [rows.length, 0], visible: false }),
      // Where rows are stacked, a full-height line would strike through their text.
      shapes: limits.map(limit => limitLine({
        type: "path",
        path: narrow
          ? rows.map((_, at) => `M${limit * factor},${at + 0.66}V${at + 0.98}`).join("")
          : `M${limit * factor},0V${rows.length}`,
      })),
    },
  };
}

function trendFigure({ lines, limits, window, factor, unit }) {
  const scaled = values => values.map(value => value === null ? null : value * factor);
  const data = lines.flatMap(({ colour, series }) => {
    // One polygon for each run of defined periods, so that an undefined one leaves a gap.
    const band = (lower, upper, opacity) => {
      const runs = [[]];
      lower.forEach((value, at) => value === null ? runs.push([]) : runs.at(-1).push(at));
      const outline = (there, back) => runs.flatMap(run => [...run.map(at => there[at]), ...run.map(at => back[at]).reverse(), null]);
      return { mode: "none", fill: "toself", fillcolor: faint(colour, opacity), hoverinfo: "skip", x: outline(series.start, series.start), y: scaled(outline(lower, upper)) };
    };
    return [band(series.worst_lower, series.worst_upper, 0.08), band(series.lower, series.upper, 0.14), {
      mode: "lines+markers", x: series.start, y: scaled(series.estimate), customdata: series.denominator,
      line: { color: theme(colour), width: 1.75 }, marker: { size: series.start.length > 20 ? 2 : 4 },
      hovertemplate: `%{x}<br>%{y:.3~r}${unit} of %{customdata:,} cases<extra></extra>`,
    }];
  });
  const times = lines.flatMap(line => line.series.start).sort();
  const shapes = limits.map(limit => limitLine({ xref: "paper", x0: 0, x1: 1, y0: limit * factor, y1: limit * factor }));
  if (window) shapes.push({ type: "rect", layer: "below", yref: "paper", y0: 0, y1: 1, x0: window[0], x1: window[1], fillcolor: faint("confirmed", 0.08), line: { width: 0 } });
  return {
    data,
    layout: {
      margin: { l: 40, r: 8, t: 6, b: 34 }, shapes,
      xaxis: axis({ type: "date", nticks: 4, showgrid: false, tickangle: 0, range: times[0] === times.at(-1) ? undefined : [times[0], times.at(-1)] }),
      yaxis: axis({ ticksuffix: unit, nticks: 5 }),
    },
  };
}

const undrawn = chart => chart.clientWidth > 0 && chart.drawnAt !== chart.clientWidth;

function draw(chart) {
  if (!undrawn(chart)) return;
  const spec = JSON.parse(chart.querySelector("script").textContent);
  const { data, layout } = (spec.kind === "forest" ? forestFigure : trendFigure)(spec);
  chart.drawnAt = chart.clientWidth;
  Plotly.react(chart, data, {
    ...layout, width: chart.clientWidth, height: chart.clientHeight, showlegend: false, dragmode: false,
    paper_bgcolor: "#0000", plot_bgcolor: "#0000",
    font: { family: getComputedStyle(chart).fontFamily, size: 11, color: theme("muted") },
  }, { displayModeBar: false, staticPlot: spec.kind === "forest" });
}

const charts = () => document.querySelectorAll(".chart");
const nearScreen = new IntersectionObserver(
  entries => entries.forEach(entry => entry.isIntersecting && draw(entry.target)), { rootMargin: "400px" });

function watchCharts() {
  nearScreen.disconnect();
  charts().forEach(chart => nearScreen.observe(chart));
  clearTimeout(nextDrawing);
  nextDrawing = setTimeout(drawTheRest, 300);
}

// One at a time, so that the page stays responsive. A screenshot of the whole page then has them all.
let nextDrawing;
function drawTheRest() {
  const chart = [...charts()].find(chart => chart.checkVisibility() && undrawn(chart));
  if (!chart) return;
  draw(chart);
  nextDrawing = setTimeout(drawTheRest, 20);
}

addEventListener("resize", watchCharts);
addEventListener("beforeprint", () => charts().forEach(draw));
matchMedia("print").addEventListener("change", () => charts().forEach(draw));
watchCharts();
