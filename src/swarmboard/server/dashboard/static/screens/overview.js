// The board at a glance, with what needs attention first.
import { may, useRead } from "../live.js";
import {
  Ago,
  Bar,
  Card,
  count,
  duration,
  Empty,
  Filter,
  Heading,
  KeyLink,
  loaded,
  plural,
  shortId,
  STATUSES,
  statusName,
  sum,
  TONES,
} from "../parts/basics.js";
import { Chart } from "../parts/chart.js";
import { Feed } from "../parts/feed.js";
import { link } from "../route.js";
import { html } from "../vendor/preact.js";
import { excludes, nameOf } from "./locks.js";

const MOST_OF_EACH = 3;
const LATEST_FAILURES = 50;
const MOST_BUDGETS = 50;

/** How many tasks match, among the counts by status and kind. */
export const tally = (counts, { status, kind }) =>
  sum(
    counts
      .filter((each) => (!status || each.status === status) && (!kind || each.kind === kind))
      .map((each) => each.count),
  );

export const kindsIn = (counts) => [...new Set(counts.map((each) => each.kind))].sort();

const Totals = ({ counts }) =>
  html`<div class="totals">
    ${STATUSES.map(
      (status) => html`<a class="card" href=${link("tasks", { status })}>
        <span class="dot ${TONES[status]}">${statusName(status)}</span>
        <b>${counts ? count(tally(counts, { status })) : "–"}</b>
      </a>`,
    )}
  </div>`;

/** A task that failed with a dependency has used no attempt, and tells less than that one. */
const causesFirst = (failed) => failed.toSorted((one, other) => !one.attempts - !other.attempts);

/** The locks that pending tasks wait for, each with those tasks' kinds. */
function useBlockers(counts) {
  const { data: locks = [] } = useRead("v1/locks");
  const { data: waits = [] } = may("survey") ? useRead("ui/waits") : {};
  const isPending = (kind) => tally(counts ?? [], { kind, status: "PENDING" });
  return locks.flatMap((lock) => {
    const kinds = waits.filter(({ path }) => excludes(lock, path)).flatMap((wait) => wait.kinds);
    const pending = [...new Set(kinds)].filter(isPending);
    return pending.length ? { ...lock, kinds: pending } : [];
  });
}

function Attention({ counts, workers }) {
  const failures = useRead("ui/tasks", { status: "FAILED", reverse: true, limit: LATEST_FAILURES });
  const blockers = useBlockers(counts);
  const questions = useRead("v1/questions");
  const item = (tone, label, href, subject, detail, time) =>
    html`<li>
      <a href=${href} data-row>
        <span class="pill ${tone}">${label}</span>
        <span class="clip"><span class="name">${subject}</span> ${detail}</span>
        ${time && html`<${Ago} time=${time} />`}
      </a>
    </li>`;
  const rest = (total, noun, href) =>
    total > MOST_OF_EACH && html`<a href=${href}>All ${plural(total, noun)}</a>`;

  const draw = (failed) => {
    const isUnserved = (kind) =>
      tally(counts, { kind, status: "PENDING" }) &&
      !tally(counts, { kind, status: "RUNNING" }) &&
      !workers.some((worker) => Object.hasOwn(worker.kinds, kind));
    const items = [
      ...causesFirst(failed)
        .slice(0, MOST_OF_EACH)
        .map(({ id, error, updated }) =>
          item("bad", "Failed", link("tasks", { id }), shortId(id), error, updated),
        ),
      ...blockers.slice(0, MOST_OF_EACH).map(({ path, agent, kinds, since }) => {
        const detail = `is held by ${agent}, and ${kinds.join(", ")} tasks wait for it`;
        return item("wait", "Lock", link("locks"), nameOf(path), detail, since);
      }),
      ...questions.data
        .slice(0, MOST_OF_EACH)
        .map(({ task, question, time }) =>
          item("wait", "Question", link("questions"), shortId(task), question, time),
        ),
      ...kindsIn(counts)
        .filter(isUnserved)
        .map((kind) => {
          const filter = { status: "PENDING", kind };
          const detail = `${plural(tally(counts, filter), "pending task")}, and no swarm serves this kind`;
          return item("warn", "Unserved", link("tasks", filter), kind, detail);
        }),
    ];
    return items.length
      ? html`<ul class="attention">${items}</ul>`
      : html`<${Empty} title="All clear">No failures, open questions or unserved kinds.<//>`;
  };
  const links = counts && [
    rest(tally(counts, { status: "FAILED" }), "failure", link("tasks", { status: "FAILED" })),
    rest(questions.data?.length, "question", link("questions")),
  ];
  return html`<${Card} title="Needs attention" aside=${links}>
    ${loaded(counts && workers && questions.data ? failures : {}, draw)}
  <//>`;
}

function Charts({ activity }) {
  const chart = (title, ...lines) => {
    const scale =
      activity.data && html`<span class="faint">per ${duration(activity.data.step * 1000)}</span>`;
    return html`<${Card} title=${title} aside=${scale}>
      ${loaded(activity, ({ start, step, series }) => {
        const drawn = lines.map(([label, tone, name]) => ({ label, tone, values: series[name] }));
        return html`<${Chart} start=${start} step=${step} series=${drawn} />`;
      })}
    <//>`;
  };
  return html`<div class="pair">
    ${chart(
      "Throughput",
      ["Completed", "good", "completed"],
      ["Handed off", "busy", "handed_off"],
      ["Failed", "bad", "failed"],
    )}
    ${chart("Conflicts", ["Stale reads", "warn", "conflicts"], ["Blocked by a lock", "wait", "blocked"])}
  </div>`;
}

const largestFirst = (counts) =>
  kindsIn(counts)
    .map((kind) => [kind, tally(counts, { kind })])
    .sort(([, one], [, other]) => other - one)
    .map(([kind]) => kind);

function Kinds({ counts }) {
  const row = (kind) => {
    const parts = STATUSES.map((status) => [TONES[status], tally(counts.data, { kind, status })]);
    const total = tally(counts.data, { kind });
    const words = STATUSES.flatMap((status, n) =>
      parts[n][1] ? `${count(parts[n][1])} ${status.toLowerCase()}` : [],
    );
    return html`<li title=${words.join(", ")}>
      <a class="name clip" href=${link("tasks", { kind })}>${kind}</a>
      <${Bar} parts=${parts} total=${total} label=${words.join(", ")} /><b>${count(total)}</b>
    </li>`;
  };
  return html`<${Card} title="Tasks by kind">
    ${loaded(counts, (data) =>
      data.length
        ? html`<ul class="meters">${largestFirst(data).map(row)}</ul>`
        : html`<${Empty} title="No tasks yet" code='board.post("scan")' />`,
    )}
  <//>`;
}

const Contested = ({ activity }) =>
  html`<${Card} title="Contested keys">
    ${loaded(activity, ({ contested }) => {
      const row = (each) => html`<li title="Wanted by ${each.agents.join(", ")}">
        <span class="clip"><${KeyLink} name=${each.key} /></span>
        <${Bar} parts=${[["warn", each.count]]} total=${contested[0].count} />
        <b>${count(each.count)}</b>
      </li>`;
      return contested.length
        ? html`<ul class="meters">${contested.map(row)}</ul>`
        : html`<${Empty} title="No contention">
            No step has been set back lately.
          <//>`;
    })}
  <//>`;

function Workers({ workers }) {
  const row = ({ id, agent, host, pid, kinds, since }) =>
    html`<li key=${id}>
      <span class="dot good" title="Process ${pid} on ${host}">
        <span class="clip">${agent}</span>
      </span>
      <span class="faint">started <${Ago} time=${since} /></span>
      <span class="tags">
        ${Object.entries(kinds).map(
          ([kind, slots]) => html`<a href=${link("tasks", { kind })}>${kind} ×${slots}</a>`,
        )}
      </span>
    </li>`;
  return html`<${Card} title="Workers">
    ${loaded(workers, (data) =>
      data.length
        ? html`<ul class="figures">${data.map(row)}</ul>`
        : html`<${Empty} title="No swarm is running" code="swarm.run(board)" />`,
    )}
  <//>`;
}

const grouped = (number) => number.replace(/\d+/, (whole) => count(BigInt(whole)));

function Budgets({ path }) {
  const page = useRead("v1/scan", { path, limit: MOST_BUDGETS + 1 });
  // A token need not cover the path.
  const budgets = page.error?.code === "denied" ? { data: { entries: [] } } : page;
  const row = ({ key, value }) =>
    html`<li><${KeyLink} name=${key} /><b>${grouped(value.text)}</b></li>`;
  const field = html`<${Filter}
    name="budgets" label="Path of the budgets" value=${path} type="text"
  />`;
  return html`<${Card} title="Budgets" aside=${field}>
    ${loaded(budgets, ({ entries }) => {
      const numbers = entries.slice(0, MOST_BUDGETS).filter(({ value }) => value.type === "number");
      const rest =
        entries.length > MOST_BUDGETS &&
        html`<li><a href=${link("state", { path })}>There are more under State</a></li>`;
      return numbers.length || rest
        ? html`<ul class="figures">${numbers.map(row)}${rest}</ul>`
        : html`<${Empty} title="Nothing spent" code='step.spend("${path}/usd", 0.02, limit=5)' />`;
    })}
  <//>`;
}

/** Only a token that covers the whole board sees its activity. */
export function Overview({ params }) {
  const counts = useRead("ui/counts");
  const workers = useRead("v1/workers", {}, { parse: JSON.parse });
  const activity = may("survey") && useRead("ui/activity");
  return html`
    <${Heading} title="Overview" />
    <${Totals} counts=${counts.data} />
    <div class="columns">
      <div class="stack">
        <${Attention} counts=${counts.data} workers=${workers.data} />
        ${activity && html`<${Charts} activity=${activity} />`}
        <${Feed} title="Live feed" limit=${15} />
      </div>
      <div class="stack">
        <${Kinds} counts=${counts} />
        ${activity && html`<${Contested} activity=${activity} />`}
        <${Workers} workers=${workers} />
        <${Budgets} path=${params.budgets ?? "budget"} />
      </div>
    </div>
  `;
}
