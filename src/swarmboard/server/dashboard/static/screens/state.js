// The tree of keys, now or at any revision.
import { session, may, useRead } from "../live.js";
import { Card, count, Empty, Filter, Heading, loaded } from "../parts/basics.js";
import { Icon } from "../parts/icons.js";
import { go, linkWith } from "../route.js";
import { html, useEffect, useLayoutEffect, useState } from "../vendor/preact.js";
import { Editor } from "./editor.js";
import { Entry } from "./entry.js";

const covers = (path, key) => key === path || key?.startsWith(`${path}/`);

function TimeTravel({ at }) {
  const { floor, revision } = session.use();
  const shown = at === undefined ? revision : Number(at);
  const travel = (to) => go(linkWith({ at: to >= revision ? null : to }), { replace: true });
  // While the slider is held, it neither follows the board nor floods the browser's history.
  const [held, setHeld] = useState(null);
  useEffect(() => {
    if (held === null) return;
    const timer = setTimeout(() => travel(held), 150);
    return () => clearTimeout(timer);
  }, [held]);
  const release = ({ target }) => {
    setHeld(null);
    travel(target.valueAsNumber);
  };
  return html`<div class="card time-travel ${at === undefined ? "" : "past"}">
    <strong>${at === undefined ? "Now" : "Looking back"}</strong>
    <input
      type="range" aria-label="Revision slider" min=${floor} max=${revision} value=${held ?? shown}
      onInput=${({ target }) => setHeld(target.valueAsNumber)} onChange=${release}
    />
    <div class="actions">
      <button aria-label="Previous revision" disabled=${shown <= floor} onClick=${() => travel(shown - 1)}>‹</button>
      <${Filter}
        name="at" label="Revision" value=${at} type="text" inputmode="numeric" placeholder=${count(revision)}
      />
      <button aria-label="Next revision" disabled=${shown >= revision} onClick=${() => travel(shown + 1)}>›</button>
      <button disabled=${at === undefined} onClick=${() => travel(revision)}>Back to now</button>
    </div>
  </div>`;
}

function Folder({ branch, at, selected }) {
  const holdsSelected = covers(branch.key, selected);
  const [isOpen, setOpen] = useState(holdsSelected);
  useEffect(() => void (holdsSelected && setOpen(true)), [holdsSelected]);
  return html`<li>
    <button aria-expanded=${isOpen} data-row onClick=${() => setOpen(!isOpen)}>
      <${Icon} name="folder" /><span class="name clip">${branch.name}/</span>
    </button>
    ${isOpen && html`<ul><${Level} path=${branch.key} at=${at} selected=${selected} /></ul>`}
  </li>`;
}

const Leaf = ({ branch: { key, name, preview }, selected }) =>
  html`<li>
    <a href=${linkWith({ key })} aria-current=${key === selected ? "true" : null} data-row>
      <${Icon} name="entry" /><span class="name clip">${name}</span>
      <span class="preview clip">${preview}</span>
    </a>
  </li>`;

/** A page of what is right under a path, and on request the pages after it. */
function Level({ path, at, after, selected, empty }) {
  const page = useRead("ui/branches", { path, at, after });
  const [goesOn, setGoesOn] = useState(false);
  const draw = (branch) =>
    html`<${branch.folder ? Folder : Leaf}
      key=${branch.key + (branch.folder ? "/" : "")} branch=${branch} at=${at} selected=${selected}
    />`;
  const rest = (next) =>
    goesOn
      ? html`<${Level} path=${path} at=${at} after=${next} selected=${selected} />`
      : html`<li>
          <button class="more" data-row onClick=${() => setGoesOn(true)}>Show more</button>
        </li>`;
  return loaded(page, (data) =>
    data.branches.length ? [data.branches.map(draw), data.after && rest(data.after)] : empty,
  );
}

export function State({ params: { path, key, at } }) {
  const [isAdding, setAdding] = useState(false);
  useLayoutEffect(() => setAdding(false), [key]);
  const mayEdit = may("write") && at === undefined;
  const added = (name) => {
    setAdding(false);
    if (name) go(linkWith({ key: name }));
  };
  const empty =
    path || at
      ? html`<${Empty} title="No keys here">There are none under this path at this revision.<//>`
      : html`<${Empty} title="No entries yet" code='board.put("plan", {}, version=0)' />`;
  const detail = key
    ? html`<${Entry} key=${key} name=${key} at=${at} mayEdit=${mayEdit} />`
    : html`<div class="card">
        <${Empty} icon="state" title="Pick a key">
          See its value, every change to it, and why it is so.
        <//>
      </div>`;
  return html`
    <${Heading} title="State" about="What the agents share, and how it came to be.">
      ${mayEdit && html`<button onClick=${() => setAdding(true)}>New entry</button>`}
    <//>
    <${TimeTravel} at=${at} />
    <div class="browser">
      <${Card} title="Keys" aside=${html`<${Filter} name="path" label="Path" value=${path} />`}>
        <ul class="tree">
          <${Level} key=${path} path=${path} at=${at} selected=${key} empty=${empty} />
        </ul>
      <//>
      <div class="stack">
        ${
          isAdding && mayEdit
            ? html`<${Card} title="New entry"><${Editor} onClose=${added} /><//>`
            : detail
        }
      </div>
    </div>
  `;
}
