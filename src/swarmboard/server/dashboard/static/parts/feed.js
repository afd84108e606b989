// The log, newest first.
import { useRead } from "../live.js";
import { link } from "../route.js";
import { html, useState } from "../vendor/preact.js";
import { Agent, Card, Empty, KeyLink, loaded, TaskLink } from "./basics.js";

const TONES = {
  put: "accent",
  append: "accent",
  "task.claimed": "busy",
  "task.handed_off": "busy",
  "task.completed": "good",
  "task.answered": "good",
  "task.failed": "bad",
  "task.retrying": "bad",
  "task.conflict": "warn",
  "task.blocked": "wait",
  "task.asked": "wait",
  "lock.broken": "bad",
};

const PREPOSITIONS = {
  "task.posted": "as ",
  "task.handed_off": "to ",
  "task.conflict": "on ",
  "task.blocked": "on ",
};

export const toneOf = (type) => TONES[type] ?? "idle";
export const nameOf = (type) => type.replace("task.", "").replace(/[._]/, " ");

function Subject({ type, key: name, task, revision }) {
  if (name === null) return task && html`<${TaskLink} id=${task} data-row />`;
  if (type === "append" || type === "truncate") {
    return html`<a class="name" href=${link("streams", { name })} data-row>${name}</a>`;
  }
  return html`<${KeyLink} name=${name} at=${type === "put" ? revision : null} data-row />`;
}

const row = (event) =>
  html`<li key=${event.cursor}>
    <time datetime=${event.time} title="Revision ${event.revision}, ${new Date(event.time)}">
      ${new Date(event.time).toLocaleTimeString("en-GB")}
    </time>
    <span class="dot ${toneOf(event.type)}">${nameOf(event.type)}</span>
    <span class="clip">
      ${Subject(event)} ${event.reason && html`<span class="reason">${event.reason}</span>`}
      ${" "}<span class="preview">
        ${event.preview && [PREPOSITIONS[event.type], event.preview]}
      </span>
    </span>
    <${Agent} name=${event.agent} />
  </li>`;

/** `footer` draws what follows a page of events. */
export function Feed({ title, limit, filters = {}, footer }) {
  const [paused, setPaused] = useState(false);
  const page = useRead("ui/events", { ...filters, limit, reverse: true }, { paused });
  const toggle = html`<button onClick=${() => setPaused(!paused)}>
    ${paused ? "Resume" : "Pause"}
  </button>`;
  const empty = Object.values(filters).some(Boolean)
    ? html`<${Empty} icon="log" title="No events match">Loosen a filter to see more.<//>`
    : html`<${Empty} icon="log" title="Nothing has happened yet" code="swarmboard demo --ui">
        Every change appears here as it lands. To see a swarm at work, run:
      <//>`;
  return html`<${Card} title=${title} aside=${toggle}>
    ${loaded(page, (data) => [
      data.events.length ? html`<ol class="feed">${data.events.map(row)}</ol>` : empty,
      footer?.(data),
    ])}
  <//>`;
}
