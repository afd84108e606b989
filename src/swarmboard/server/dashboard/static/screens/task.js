// One task: what it is, all that happened to it, and the tasks around it.
import { may, useRead } from "../live.js";
import {
  Agent,
  Ago,
  Byline,
  Card,
  count,
  duration,
  Empty,
  Heading,
  KeyLink,
  loaded,
  shortId,
  Status,
  statusName,
  TaskLink,
  TONES,
} from "../parts/basics.js";
import { nameOf, toneOf } from "../parts/feed.js";
import { Graph } from "../parts/graph.js";
import { CANCEL, perform, RETRY } from "../parts/task-actions.js";
import { Diff, Value } from "../parts/value.js";
import { link } from "../route.js";
import { html, useState } from "../vendor/preact.js";
import { excludes } from "./locks.js";
import { Question } from "./questions.js";

const PAGE = 100;
const ENDINGS =
  /^task\.(completed|handed_off|retrying|failed|conflict|blocked|released|asked|cancelled)$/;

const valueOf = (json) => json && json.type !== "null" && html`<${Value} json=${json} />`;

/** An event's title and details. `context` is the task's context until then. */
function describe({ type, key, value, revision }, context) {
  const text = (name) => value.get(name)?.string;
  const rival = () => [
    html`<${KeyLink} name=${text("key") ?? ""} />`,
    text("agent") && html` (<${Agent} name=${text("agent")} />)`,
  ];
  const failure = () => html`<p class="error">${text("error")}</p>
    ${
      text("traceback") &&
      html`<details open=${type === "task.failed"}>
      <summary>Traceback</summary><pre class="value" tabindex="0">${text("traceback")}</pre>
    </details>`
    }`;
  switch (type) {
    case "task.posted":
      return [`Posted as ${text("kind")}`];
    case "task.handed_off": {
      const now = value.get("context");
      const change =
        now && now.text !== context?.text && html`<${Diff} before=${context} after=${now} />`;
      return [`Handed off to ${text("kind") ?? "another kind"}`, change];
    }
    case "task.completed":
      return ["Completed", valueOf(value.get("result"))];
    case "task.retrying":
      return [text("outcome") === "expired" ? "Lease ran out" : "Attempt failed", failure()];
    case "task.failed":
      return ["Failed", failure()];
    case "task.conflict":
      return ["Conflict", html`<p>What it had read was changed: ${rival()}</p>`];
    case "task.blocked":
      return ["Blocked", html`<p>It met a lock on ${rival()}</p>`];
    case "task.asked":
      return ["Asked", html`<p>${text("question")}</p>`];
    case "task.answered":
      return ["Answered", valueOf(value.get("answer"))];
    case "note":
      return ["Note", value.string ? html`<p>${value.string}</p>` : valueOf(value)];
    case "once":
    case "effect":
      return [
        `${type === "once" ? "Stored" : "Effect"} ${text("name")}`,
        valueOf(value.get("result")),
      ];
    case "put":
      return [html`Wrote <${KeyLink} name=${key} at=${revision} />`];
    case "append":
      return [html`Appended to <a class="name" href=${link("streams", { name: key })}>${key}</a>`];
    default:
      return [
        [statusName(nameOf(type).toUpperCase()), key !== null && html` <${KeyLink} name=${key} />`],
      ];
  }
}

function Timeline({ id }) {
  const [limit, setLimit] = useState(PAGE);
  const page = useRead("v1/log", { task: id, reverse: true, limit });
  const draw = ({ events, more }) => {
    let [context, claimed, runs] = [undefined, null, 0];
    const items = events.toReversed().map((event) => {
      let [title, details] = describe(event, context);
      let took;
      if (event.type.startsWith("task.")) context = event.value.get("context") ?? context;
      if (event.type === "task.claimed") {
        claimed = Date.parse(event.time);
        if (!more) title = `Run ${++runs} claimed`;
      } else if (claimed && ENDINGS.test(event.type)) {
        const elapsed = Date.parse(event.time) - claimed;
        took = elapsed < 1000 ? `${elapsed} ms` : duration(elapsed);
        claimed = null;
      }
      return html`<li key=${event.cursor} class=${toneOf(event.type)}>
        <header>
          <strong>${title}</strong>
          <${Byline} agent=${event.agent} time=${event.time} />
          ${took && html`<span class="actions faint">ran ${took}</span>`}
        </header>
        ${event.reason && html`<p class="reason">${event.reason}</p>`}
        ${details}
      </li>`;
    });
    if (!items.length) return html`<${Empty} title="No events">They have been compacted away.<//>`;
    return html`
      ${
        more &&
        html`<button class="more" onClick=${() => setLimit(limit + PAGE)}>Show earlier events</button>`
      }
      <ol class="timeline">${items}</ol>
    `;
  };
  return html`<${Card} title="Timeline">${loaded(page, draw)}<//>`;
}

function Family({ task: { id, root } }) {
  const { data } = useRead("ui/family", { id });
  if (!data || data.tasks.length < 2) return null;
  const ids = new Set(data.tasks.map((task) => task.id));
  const nodes = data.tasks.map((task) => ({
    id: task.id,
    href: link("tasks", { id: task.id }),
    tone: TONES[task.status],
    content: html`<span class="name clip">${shortId(task.id)}</span>
      <span class="faint clip">${task.kind} · ${task.status.toLowerCase()}</span>`,
  }));
  const edges = [
    ...data.tasks
      .filter((task) => ids.has(task.parent))
      .map((task) => ({ from: task.parent, to: task.id, label: "posted" })),
    ...data.needs.map(([from, to]) => ({ from, to, label: "needed by", dashed: true })),
  ];
  const aside = html`${data.truncated && html`<span class="faint">Some are left out.</span>`}
    <a href=${link("tasks", { root })}>All under its root</a>`;
  return html`<${Card} title="Related tasks" aside=${aside}>
    <${Graph} nodes=${nodes} edges=${edges} current=${id} direction="LR" size=${[190, 50]} />
  <//>`;
}

function Facts({ task }) {
  const due = { RUNNING: "Lease ends", WAITING: "Waits until" }[task.status] ?? "Due";
  const facts = [
    ["Kind", html`<a href=${link("tasks", { kind: task.kind })}>${task.kind}</a>`],
    ["Agent", task.agent && html`<${Agent} name=${task.agent} />`],
    ["Attempts", `${task.attempts} of ${task.max_attempts}`],
    ["Priority", task.priority !== 0 && count(task.priority)],
    ["Parent", task.parent && html`<${TaskLink} id=${task.parent} />`],
    ["Serial", task.serial],
    ["Locks", task.locks.join(", ")],
    ["Posted", html`<${Ago} time=${task.created} />`],
    ["Updated", html`<${Ago} time=${task.updated} />`],
    [due, task.due && html`<${Ago} time=${task.due} />`],
  ];
  const line = ([name, fact]) => fact && html`<dt>${name}</dt><dd>${fact}</dd>`;
  return html`<${Card} title="Details"><dl class="facts">${facts.map(line)}</dl><//>`;
}

function OpenQuestion({ id }) {
  const question = useRead("v1/questions").data?.find((each) => each.task === id);
  return question && html`<${Question} key=${question.id} question=${question} />`;
}

/** A task that cannot be claimed for one of its `locks` has no event that says so. */
function Blocker({ paths }) {
  const lock = useRead("v1/locks").data?.find((held) => paths.some((path) => excludes(held, path)));
  return (
    lock &&
    html`<p class="notice warn">
      It cannot start while <${Agent} name=${lock.agent} /> holds${" "}
      <a href=${link("locks")}>the lock on ${lock.path || "the board"}</a>.
    </p>`
  );
}

export function Task({ params: { id } }) {
  return loaded(useRead("v1/task", { id }), (task) => {
    if (!task) {
      return html`<${Empty} icon="tasks" title="There is no such task">
        It was never posted, has been compacted away, or is hidden from this token.${" "}
        <a href=${link("tasks")}>See all tasks.</a>
      <//>`;
    }
    const button = (action) =>
      action.appliesTo(task) &&
      html`<button onClick=${() => perform(action, [task])}>${action.label}</button>`;
    const section = (title, json) =>
      valueOf(json) && html`<${Card} title=${title}>${valueOf(json)}<//>`;
    const title = html`<a class="faint" href=${link("tasks")}>Tasks /</a>
      <span class="name">${id}</span><${Status} status=${task.status} />`;
    return html`
      <${Heading} title=${title}>${may("write") && [RETRY, CANCEL].map(button)}<//>
      ${task.error && html`<p class="notice bad">${task.error}</p>`}
      ${task.status === "WAITING" && html`<${OpenQuestion} id=${id} />`}
      ${task.status === "PENDING" && task.locks.length > 0 && html`<${Blocker} paths=${task.locks} />`}
      <${Family} task=${task} />
      <div class="columns">
        <${Timeline} id=${id} />
        <div class="stack">
          <${Facts} task=${task} />
          ${section("Context", task.context)}${section("Result", task.result)}
        </div>
      </div>
    `;
  });
}
