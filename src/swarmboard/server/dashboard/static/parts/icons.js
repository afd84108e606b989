import { html } from "../vendor/preact.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// Strokes on a grid of 16 by 16.
const PATHS = {
  overview: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  state: "M5.5 2.5h-1l-1 1v3L2 8l1.5 1.5v3l1 1h1M10.5 2.5h1l1 1v3L14 8l-1.5 1.5v3l-1 1h-1",
  tasks: "M2 4.5 3.5 6 6 3M2 11.5 3.5 13 6 10M9 4.5h5M9 11.5h5",
  why: `${circle(8, 3.5, 2)}${circle(3.5, 12.5, 2)}${circle(12.5, 12.5, 2)}M7 5.5l-2.5 5M9 5.5l2.5 5`,
  locks: "M3 7h10v7H3zM5 7V5a3 3 0 0 1 6 0v2",
  questions: `${circle(8, 8, 6.25)}M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6L8 8.8M8 11.2v.1`,
  streams: "M2 3h12v8H7l-3 2.5V11H2z",
  log: "M2.5 3.5h11M2.5 8h11M2.5 12.5h7",
  folder: "M6 4l4 4-4 4",
  entry: circle(8, 8, 1.25),
  light: `${circle(8, 8, 2.75)}M8 1v1.5M8 13.5V15M1 8h1.5M13.5 8H15M3 3l1 1M12 12l1 1M13 3l-1 1M4 12l-1 1`,
  dark: "M13.5 9.5A5.8 5.8 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  keyboard: "M1.5 4h13v8h-13zM5 9.5h6M4.5 6.5h.1M8 6.5h.1M11.5 6.5h.1",
};

export const Icon = ({ name }) =>
  html`<svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
