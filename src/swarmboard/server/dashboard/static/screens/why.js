// The commits that led to a value.
import { useRead } from "../live.js";
import {
  Byline,
  Card,
  count,
  Empty,
  Filter,
  Heading,
  KeyLink,
  loaded,
  shortId,
  TaskLink,
} from "../parts/basics.js";
import { Graph } from "../parts/graph.js";
import { link, linkWith } from "../route.js";
import { html } from "../vendor/preact.js";

const FIRST_LIMIT = 12;
/** How a commit rested on something, and what the commit behind that thing did. */
const RELATIONS = {
  wrote: ["Wrote", "wrote"],
  deleted: ["Deleted", "deleted"],
  read: ["Read", "wrote"],
  absent: ["Found absent", "deleted"],
  scanned: ["Scanned", "changed"],
  replaced: ["Replaced", "wrote"],
  stream: ["Read the stream", "appended to"],
  posted: ["Was posted as", "posted"],
  handed_off: ["Was handed", "handed off"],
  answered: ["Got an answer in", "answered"],
  depends_on: ["Depended on", "finished"],
};
const OF_TASKS = new Set(["posted", "handed_off", "answered", "depends_on"]);
const MISSING = { compacted: "compacted away", limit: "further back" };

function Subject({ relation, name, revision }) {
  if (OF_TASKS.has(relation)) return html`<${TaskLink} id=${name} />`;
  if (relation === "stream")
    return html`<a class="name" href=${link("streams", { name })}>${name}</a>`;
  return html`<${KeyLink} name=${name} at=${revision || null} />`;
}

function Commit({ origin, outputs }) {
  const line = (verb, each) =>
    html`<li>
      <span>
        ${verb} <${Subject} ...${each} />
        ${each.missing && html` <span class="faint">(${MISSING[each.missing]})</span>`}
      </span>
      ${each.preview && html`<span class="preview">${each.preview}</span>`}
    </li>`;
  const list = (title, items) => items.length > 0 && html`<h3>${title}</h3><ul>${items}</ul>`;
  return html`<${Card} title="Revision ${count(origin.revision)}">
    <div class="commit">
      <${Byline} agent=${origin.agent} task=${origin.task} time=${origin.time} />
      ${origin.reason && html`<p class="reason">${origin.reason}</p>`}
      ${list(
        "What it did",
        outputs.map((each) => line(RELATIONS[each.relation][1], each)),
      )}
      ${list(
        "What it rested on",
        origin.links.map((each) => line(RELATIONS[each.relation][0].toLowerCase(), each)),
      )}
      ${
        origin.more_links > 0 &&
        html`<p class="faint">And at least ${count(origin.more_links)} more.</p>`
      }
      ${list(
        "Its notes",
        origin.notes.map((note) => html`<li class="preview">${note}</li>`),
      )}
      ${origin.compacted && html`<p class="faint">Earlier history was compacted away.</p>`}
    </div>
  <//>`;
}

function Causes({ name, at, commit, limit }) {
  const cause = useRead("v1/why", { key: name, at, limit });
  return loaded(cause, ({ link: last, origins, truncated }) => {
    const links = [last, ...origins.flatMap((origin) => origin.links)];
    const outputsOf = ({ revision }) => {
      const own = links.filter((each) => each.revision === revision);
      return [
        ...new Map(own.map((each) => [RELATIONS[each.relation][1] + each.name, each])).values(),
      ];
    };
    const nodes = origins.map((origin) => {
      const [output] = outputsOf(origin);
      const deed = output && `${RELATIONS[output.relation][1]} ${shortId(output.name)}`;
      return {
        id: origin.revision,
        // Pinned, or the graph of a busy key would move on while it is being read.
        href: linkWith({ commit: origin.revision, at: at ?? last.revision }),
        tone: origin.task ? "busy" : "idle",
        content: html`<span class="spread"><strong class="clip">${origin.agent}</strong>
            <span class="faint">${count(origin.revision)}</span></span>
          <span class="name clip">${deed}</span>
          <span class="faint clip">${origin.reason ?? (origin.task && `in task ${shortId(origin.task)}`)}</span>`,
      };
    });
    const known = new Set(origins.map((origin) => origin.revision));
    const edges = origins.flatMap(({ revision: to, links: own }) =>
      [...Map.groupBy(own, (each) => each.revision)]
        .filter(([from]) => known.has(from) && from !== to)
        .map(([from, [{ relation, name }, ...others]]) => ({
          from,
          to,
          dashed: OF_TASKS.has(relation),
          label:
            relation.replace("_", " ") +
            (OF_TASKS.has(relation) ? "" : ` ${name}`) +
            (others.length ? ` +${others.length}` : ""),
        })),
    );
    const current = origins.find((origin) => origin.revision === Number(commit)) ?? origins[0];
    const further =
      truncated && html`<a href=${linkWith({ limit: 2 * limit })}>Go further back</a>`;
    return html`<div class="columns">
      <${Card} title="Causes" aside=${further}>
        <${Graph}
          nodes=${nodes} edges=${edges} current=${current?.revision} direction="BT" size=${[200, 70]}
        />
      <//>
      ${current && html`<${Commit} origin=${current} outputs=${outputsOf(current)} />`}
    </div>`;
  });
}

export function Why({ params: { key, at, commit, limit } }) {
  const resets = { commit: null, limit: null };
  return html`
    <${Heading} title="Why" about="The agents, tasks and reads that produced a value.">
      <${Filter} name="key" label="Key" value=${key} resets=${{ ...resets, at: null }} />
      <${Filter}
        name="at" label="At revision" value=${at} resets=${resets} type="text" inputmode="numeric"
      />
    <//>
    ${
      key
        ? html`<${Causes}
            key=${key} name=${key} at=${at} commit=${commit} limit=${limit ?? FIRST_LIMIT}
          />`
        : html`<div class="card">
          <${Empty} icon="why" title="Pick a value to explain">
            Enter its key above, or find it under <a href=${link("state")}>State</a> and press “Why?”.
          <//>
        </div>`
    }
  `;
}
