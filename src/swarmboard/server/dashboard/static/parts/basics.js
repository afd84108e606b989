// The small pieces that every screen is made of.
import { clock } from "../live.js";
import { go, link, linkWith } from "../route.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";
import { Icon } from "./icons.js";

export const TONES = {
  WAITING: "wait",
  PENDING: "warn",
  RUNNING: "busy",
  COMPLETED: "good",
  FAILED: "bad",
  CANCELLED: "idle",
};
export const STATUSES = Object.keys(TONES);

export const count = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
export const statusName = (status) => status[0] + status.slice(1).toLowerCase();
/** Generated ids differ at their ends. */
export const shortId = (id) => (/^[0-9a-f]{23,}$/.test(id) ? `…${id.slice(-8)}` : id);

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.floor(milliseconds / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.floor(seconds / 3600)} h`;
  return `${count(Math.floor(seconds / 86_400))} days`;
}

export function Ago({ time }) {
  const since = clock.use() - Date.parse(time);
  const text = since < -1000 ? `in ${duration(-since)}` : `${duration(since)} ago`;
  const exact = new Date(time).toLocaleString();
  return html`<time datetime=${time} title=${exact}>
    ${Math.abs(since) < 1000 ? "now" : text}
  </time>`;
}

export const Status = ({ status }) =>
  html`<span class="pill ${TONES[status]}">${statusName(status)}</span>`;

export const TaskLink = ({ id, ...rest }) =>
  html`<a class="name" href=${link("tasks", { id })} title=${id} ...${rest}>${shortId(id)}</a>`;

export const KeyLink = ({ name, at, ...rest }) =>
  html`<a class="name" href=${link("state", { key: name, at })} ...${rest}>
    ${name || "(the board)"}
  </a>`;

export const Agent = ({ name }) =>
  html`<a class="agent" href=${link("log", { agent: name })}>${name}</a>`;

/** Who made a commit, in which task, and when. */
export const Byline = ({ agent, task, time }) =>
  html`<span class="byline">
    <${Agent} name=${agent} />
    ${task && html`<span>in <${TaskLink} id=${task} /></span>`}
    <${Ago} time=${time} />
  </span>`;

export const Heading = ({ title, about, children }) =>
  html`<header class="heading">
    <div><h1>${title}</h1>${about && html`<p>${about}</p>`}</div>
    <div class="actions">${children}</div>
  </header>`;

export const Card = ({ title, aside, children }) =>
  html`<section class="card" aria-label=${title}>
    <header><h2>${title}</h2>${aside && html`<div class="actions">${aside}</div>`}</header>
    ${children}
  </section>`;

export const Empty = ({ icon, title, code, children }) =>
  html`<div class="empty">
    ${icon && html`<${Icon} name=${icon} />`}
    <strong>${title}</strong>
    ${children && html`<p>${children}</p>`}
    ${code && html`<code>${code}</code>`}
  </div>`;

export const Problem = ({ error }) =>
  error && html`<p class="notice bad" role="alert">${error.message}</p>`;

/** What `draw` makes of a live read's data, once there is some. */
export function loaded(state, draw) {
  if (state.error) return html`<${Problem} error=${state.error} />`;
  return "data" in state
    ? draw(state.data)
    : html`<p class="loading" aria-busy="true">Loading…</p>`;
}

/** A field for a parameter of the address. Live updates leave what is being typed alone. */
export function Filter({ name, label, value = "", resets = {}, type = "search", ...rest }) {
  const input = useRef();
  useLayoutEffect(() => void (input.current.value = value), [value]);
  const apply = ({ target }) => go(linkWith({ ...resets, [name]: target.value }));
  const applyIfCleared = (event) => event.inputType || event.target.value || apply(event);
  return html`<input
    ref=${input} type=${type} aria-label=${label} placeholder=${label} spellcheck=${false}
    onChange=${apply} onInput=${applyIfCleared} ...${rest}
  />`;
}

/** Links to the first page and the next, for a list that goes on from the parameter `name`. */
export const Pager = ({ name, current, next, labels: [first, onward] }) =>
  (current || next) &&
  html`<footer class="pager">
    ${current && html`<a class="button" href=${linkWith({ [name]: null })}>${first}</a>`}
    ${next && html`<a class="button" href=${linkWith({ [name]: next })}>${onward}</a>`}
  </footer>`;

/** Parts of a whole, each `[tone, amount]`, in a bar that stands for `total`. */
export const Bar = ({ parts, total, label }) =>
  html`<span class="bar" role=${label && "img"} aria-label=${label}>
    ${parts.map(
      ([tone, amount]) =>
        amount > 0 && html`<i class=${tone} style=${{ width: `${(100 * amount) / total}%` }} />`,
    )}
  </span>`;
