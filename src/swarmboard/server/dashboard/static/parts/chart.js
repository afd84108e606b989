// Stacked bars over time.
import { theme } from "../theme.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";
import uPlot from "../vendor/uplot.js";
import { count, sum } from "./basics.js";

const HEIGHT = 148;
const WHOLE_NUMBERS = [1, 10, 100, 1000].flatMap((scale) => [scale, 2 * scale, 5 * scale]);

function timeLabel(seconds, step) {
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const day = { month: "short", day: "numeric" };
  const format =
    step >= 3600 ? { ...day, ...clock } : step < 5 ? { ...clock, second: "2-digit" } : clock;
  return new Date(seconds * 1000).toLocaleString("en", format);
}

/** A canvas cannot use the style sheet, so its colours are read from the legend. */
function options(figure, onHover) {
  const style = getComputedStyle(figure);
  const colours = [...figure.querySelectorAll(".dot")].map(
    (dot) => getComputedStyle(dot, "::before").backgroundColor,
  );
  const axis = { stroke: style.color, font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const stepOf = ({ data: [times] }) => times[1] - times[0];
  const bars = uPlot.paths.bars({ size: [0.72, 24] });
  return {
    width: figure.lastElementChild.clientWidth,
    height: HEIGHT,
    padding: [8, 8, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    hooks: { setCursor: [(plot) => onHover(plot.cursor.idx)] },
    scales: {
      x: { range: (plot, first, last) => [first - stepOf(plot) / 2, last + stepOf(plot) / 2] },
      y: { range: (plot, least, most) => [0, Math.max(4, most)] },
    },
    axes: [
      {
        ...axis,
        size: 24,
        space: 90,
        grid: { show: false },
        values: (plot, times) => times.map((time) => timeLabel(time, stepOf(plot))),
      },
      { ...axis, size: 36, incrs: WHOLE_NUMBERS, grid: { stroke: style.borderColor, width: 1 } },
    ],
    series: [
      {},
      ...colours
        .reverse()
        .map((fill) => ({ fill, width: 0, paths: bars, points: { show: false } })),
    ],
  };
}

/** Each of `series` is `{label, tone, values}`. The legend has the totals, or the hovered bar's. */
export function Chart({ start, step, series }) {
  const [figure, plot] = [useRef(), useRef()];
  const [hovered, setHovered] = useState(null);
  const times = series[0].values.map((_, n) => start + n * step);
  // The tallest is drawn first, and the others over it.
  const stacked = series.map((_, top) =>
    times.map((_, n) => sum(series.slice(0, top + 1).map(({ values }) => values[n]))),
  );
  const data = [times, ...stacked.reverse()];

  useLayoutEffect(() => {
    const canvas = figure.current.lastElementChild;
    const drawn = (plot.current = new uPlot(options(figure.current, setHovered), data, canvas));
    const fit = () => drawn.setSize({ width: canvas.clientWidth, height: HEIGHT });
    const observer = new ResizeObserver(fit);
    observer.observe(canvas);
    return () => {
      observer.disconnect();
      drawn.destroy();
    };
  }, [theme.use()]);
  useLayoutEffect(() => void plot.current.setData(data), [String(data)]);

  const entry = ({ label, tone, values }) =>
    html`<span class="dot ${tone}">${label} <b>${count(values[hovered] ?? sum(values))}</b></span>`;
  return html`<figure class="chart" ref=${figure}>
    <figcaption>${series.map(entry)}</figcaption>
    <div aria-hidden="true" />
  </figure>`;
}
