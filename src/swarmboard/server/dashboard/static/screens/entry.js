// One key: its value and its history.
import { write } from "../api.js";
import { session, useRead } from "../live.js";
import { Byline, Card, count, Empty, loaded } from "../parts/basics.js";
import { confirm, done, failed } from "../parts/dialogs.js";
import { Diff, Value } from "../parts/value.js";
import { link, linkWith } from "../route.js";
import { html, useState } from "../vendor/preact.js";
import { Editor, hasDraft } from "./editor.js";

const PAGE = 10;

async function remove({ key, version }) {
  const body = html`<p>
    This deletes version ${version} of <code>${key}</code>. Its history stays.
  </p>`;
  if (await confirm("Delete this entry?", body, "Delete entry")) {
    await write("delete", { key, version }).then(() => done(`Deleted ${key}.`), failed);
  }
}

const valueAfter = (event) => (event?.type === "put" ? event.value : undefined);

function History({ name, at, version }) {
  const [length, setLength] = useState(PAGE);
  // One more than is shown, for the last diff. Values may be large, so only a write reloads them.
  const page = { key: name, at, limit: length + 1 };
  const versions = useRead("ui/versions", page, { version, paused: version !== undefined });
  const change = (event, earlier) => {
    const isDelete = event.type === "delete";
    const isFirst = !earlier && session.get().floor === 0;
    const verb = isDelete
      ? "Deleted"
      : isFirst || earlier?.type === "delete"
        ? "Created"
        : "Written";
    return html`<li key=${event.cursor} class=${isDelete ? "bad" : "accent"}>
      <header>
        <strong>${verb}</strong>
        <${Byline} agent=${event.agent} task=${event.task} time=${event.time} />
        <span class="actions">
          <a href=${linkWith({ at: event.revision })}>revision ${count(event.revision)}</a>
          <a href=${link("why", { key: name, at: event.revision })}>why</a>
        </span>
      </header>
      ${event.reason && html`<p class="reason">${event.reason}</p>`}
      ${
        (earlier || !isDelete) &&
        html`<${Diff} before=${valueAfter(earlier)} after=${valueAfter(event)} />`
      }
    </li>`;
  };
  return html`<${Card} title="History">
    ${loaded(versions, (events) =>
      events.length
        ? html`<ol class="timeline">
              ${events.slice(0, length).map((event, n) => change(event, events[n + 1]))}
            </ol>
            ${
              events.length > length &&
              html`<button class="more" onClick=${() => setLength(length + PAGE)}>
                Show earlier changes
              </button>`
            }`
        : html`<${Empty} title="No history">The log has no write of this key.<//>`,
    )}
  <//>`;
}

export function Entry({ name, at, mayEdit }) {
  const found = useRead("v1/get", { key: name, at });
  const [isEditing, setEditing] = useState(hasDraft(name));
  const entry = found.data;
  const actions =
    entry &&
    html`
    <a class="button" href=${link("why", { key: name, at })}>Why?</a>
    ${
      mayEdit &&
      html`<button onClick=${() => setEditing(true)}>Edit</button>
      <button class="danger" onClick=${() => remove(entry)}>Delete</button>`
    }
  `;
  const value = () =>
    entry
      ? html`<${Value} json=${entry.value} />
          <footer class="byline">
            <span>Version ${count(entry.version)} by</span>
            <${Byline} agent=${entry.agent} time=${entry.time} />
          </footer>`
      : html`<${Empty} title="No entry">
          ${at ? `This key had no value at revision ${at}.` : "This key has no value now."}${" "}
          <a href=${linkWith({ path: name, key: null })}>List the keys under it.</a>
        <//>`;
  return html`
    <section class="card" aria-label="Value">
      <header>
        <h2 class="name">${name}</h2><div class="actions">${!isEditing && actions}</div>
      </header>
      ${
        isEditing && mayEdit
          ? html`<${Editor} name=${name} latest=${entry} onClose=${() => setEditing(false)} />`
          : loaded(found, value)
      }
    </section>
    ${!found.error && html`<${History} name=${name} at=${at} version=${entry?.version} />`}
  `;
}
