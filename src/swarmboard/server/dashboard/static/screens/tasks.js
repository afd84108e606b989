// The list of tasks, newest first.
import { read } from "../api.js";
import { may, useRead } from "../live.js";
import {
  Agent,
  Ago,
  count,
  Empty,
  Filter,
  Heading,
  loaded,
  Pager,
  Status,
  STATUSES,
  statusName,
  TaskLink,
} from "../parts/basics.js";
import { failed } from "../parts/dialogs.js";
import { CANCEL, perform, RETRY } from "../parts/task-actions.js";
import { link, linkWith } from "../route.js";
import { html, useEffect, useState } from "../vendor/preact.js";
import { kindsIn, tally } from "./overview.js";

const PAGE = 50;
const MOST_SELECTED = 5000;
const FIRST_PAGE = { after: null };

function Filters({ status, kind, agent, root }) {
  const { data: counts } = useRead("ui/counts");
  // The counts know nothing of agents and roots.
  const isCounted = counts && !agent && !root;
  const tab = (own) =>
    html`<a href=${linkWith({ status: own, ...FIRST_PAGE })} aria-current=${own === status ? "true" : null}>
      ${own ? statusName(own) : "All"}
      ${
        isCounted &&
        html` <span class="faint">${count(tally(counts, { status: own, kind }))}</span>`
      }
    </a>`;
  return html`<div class="toolbar">
    <nav class="tabs" aria-label="Status">${[undefined, ...STATUSES].map(tab)}</nav>
    <div class="actions">
      <${Filter} name="kind" label="Kind" value=${kind} resets=${FIRST_PAGE} list="kinds" />
      <${Filter} name="agent" label="Agent" value=${agent} resets=${FIRST_PAGE} />
      <${Filter} name="root" label="Root task" value=${root} resets=${FIRST_PAGE} />
      <datalist id="kinds">
        ${kindsIn(counts ?? []).map((each) => html`<option value=${each} />`)}
      </datalist>
    </div>
  </div>`;
}

function Selection({ tasks, onClear, onSelectAll }) {
  const button = (action) => {
    const fitting = tasks.filter(action.appliesTo);
    const act = async () => (await perform(action, fitting)) && onClear();
    return html`<button disabled=${!fitting.length} onClick=${act}>
      ${action.label} ${count(fitting.length)}
    </button>`;
  };
  return html`<div class="selection actions" role="group" aria-label="Selection">
    <strong>${count(tasks.length)} selected</strong>
    ${button(RETRY)}${button(CANCEL)}
    ${
      onSelectAll &&
      html`<button class="plain" onClick=${onSelectAll}>
        Select all that match, up to ${count(MOST_SELECTED)}
      </button>`
    }
    <button class="plain" onClick=${onClear}>Clear</button>
  </div>`;
}

function Table({ tasks, selected, onSelect }) {
  const box = (label, group) =>
    html`<input
      type="checkbox" aria-label=${label} checked=${group.every(({ id }) => selected.has(id))}
      onChange=${({ target }) => onSelect(group, target.checked)}
    />`;
  const row = (task) =>
    html`<tr key=${task.id}>
      ${may("write") && html`<td class="tick">${box(`Select ${task.id}`, [task])}</td>`}
      <td><div class="clip"><${TaskLink} id=${task.id} data-row /></div></td>
      <td><${Status} status=${task.status} /></td>
      <td>
        <a class="agent" href=${linkWith({ kind: task.kind, ...FIRST_PAGE })}>${task.kind}</a>
      </td>
      <td class="wide fill">
        <div class="clip ${task.error ? "error" : "preview"}">${task.error ?? task.preview}</div>
      </td>
      <td class="wide">${task.agent && html`<${Agent} name=${task.agent} />`}</td>
      <td class="wide number">${task.attempts}/${task.max_attempts}</td>
      <td class="wide number"><${Ago} time=${task.updated} /></td>
    </tr>`;
  return html`<table>
    <thead>
      <tr>
        ${may("write") && html`<th class="tick">${box("Select this page", tasks)}</th>`}
        <th>Task</th><th>Status</th><th>Kind</th>
        <th class="wide">Error or context</th><th class="wide">Agent</th>
        <th class="wide number">Attempts</th><th class="wide number">Updated</th>
      </tr>
    </thead>
    <tbody>${tasks.map(row)}</tbody>
  </table>`;
}

export function Tasks({ params: { status, kind, agent, root, after } }) {
  const filters = { status, kind, agent, root, reverse: true };
  const [selected, setSelected] = useState(new Map());
  // Rows hold still while they are being ticked.
  const paused = selected.size > 0;
  const page = useRead("ui/tasks", { ...filters, after, limit: PAGE + 1 }, { paused });
  const clear = () => setSelected(new Map());
  useEffect(clear, [status, kind, agent, root]);

  const select = (tasks, isSelected) => {
    const next = new Map(selected);
    for (const task of tasks) isSelected ? next.set(task.id, task) : next.delete(task.id);
    setSelected(next);
  };
  const selectAll = () =>
    read("ui/tasks", { ...filters, limit: MOST_SELECTED }).then(
      (tasks) => setSelected(new Map(tasks.map((task) => [task.id, task]))),
      failed,
    );
  const draw = (found) => {
    const tasks = found.slice(0, PAGE);
    const next = found.length > PAGE && tasks.at(-1).id;
    // Tasks that were posted together keep the page's order.
    const onPage = new Set(tasks.map(({ id }) => id));
    const chosen = [
      ...tasks.filter(({ id }) => selected.has(id)),
      ...[...selected.values()].filter(({ id }) => !onPage.has(id)),
    ].sort((one, other) => Date.parse(other.created) - Date.parse(one.created));
    const empty =
      status || kind || agent || root || after
        ? html`<${Empty} icon="tasks" title="No tasks match">
            <a href=${link("tasks")}>Clear the filters</a>
          <//>`
        : html`<${Empty} icon="tasks" title="No tasks yet" code='board.post("scan", {"path": "src"})'>
          Post one, and any agent that serves its kind can claim it.
        <//>`;
    return html`
      ${tasks.length ? html`<${Table} tasks=${tasks} selected=${selected} onSelect=${select} />` : empty}
      <${Pager} name="after" current=${after} next=${next} labels=${["Newest", "Older"]} />
      ${
        chosen.length > 0 &&
        html`<${Selection}
          tasks=${chosen} onClear=${clear} onSelectAll=${(next || after) && selectAll}
        />`
      }
    `;
  };
  return html`
    <${Heading} title="Tasks" about="Work that is posted, claimed and handed off.">
      <${Filter} name="id" label="Go to a task by id" type="text" />
    <//>
    <${Filters} status=${status} kind=${kind} agent=${agent} root=${root} />
    <section class="card" aria-label="Tasks">${loaded(page, draw)}</section>
  `;
}
