// Streams, shown as conversations.
import { useRead } from "../live.js";
import {
  Byline,
  Card,
  count,
  Empty,
  Filter,
  Heading,
  loaded,
  Pager,
  plural,
} from "../parts/basics.js";
import { Value } from "../parts/value.js";
import { linkWith } from "../route.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";

const PAGE = 50;
const NEAR_END_PIXELS = 40;

/** Who speaks in a chat message, and its parts. It knows the shapes of the common model APIs. */
function messageIn(item) {
  const content = item.get("content");
  const role = item.get("role") ?? content?.get("role") ?? item.get("author") ?? item.get("type");
  const body = content?.get("parts") ?? content ?? item.get("parts") ?? item.get("text");
  const calls = item.get("tool_calls")?.items ?? [];
  const said = !body ? [] : body.type === "array" ? body.items : [body];
  const parts = [...said, ...calls];
  return { role: role?.string, parts: parts.length ? parts : [item] };
}

function Message({ item, isRaw }) {
  const { role, parts } = messageIn(item.value);
  const draw = (part) => {
    const text = part.string ?? part.get("text")?.string;
    return text === undefined ? html`<${Value} json=${part} />` : html`<p>${text}</p>`;
  };
  return html`<li class=${role === "user" || role === "human" ? "own" : ""}>
    <header class="byline">
      ${role && html`<strong>${role.replaceAll("_", " ")}</strong>`}
      <${Byline} agent=${item.agent} time=${item.time} /><span>#${item.position}</span>
    </header>
    <div class="bubble">${isRaw ? html`<${Value} json=${item.value} />` : parts.map(draw)}</div>
  </li>`;
}

/** The last page, or the one that ends at the position `until`. */
function Conversation({ name, until, isRaw }) {
  const span = until
    ? { after: Math.max(0, until - PAGE), limit: Math.min(until, PAGE) }
    : { last: PAGE };
  const page = useRead("v1/read", { stream: name, ...span });
  const [list, followsEnd] = [useRef(), useRef(true)];
  useLayoutEffect(() => {
    if (followsEnd.current) list.current?.scrollTo(0, list.current.scrollHeight);
  }, [page.data?.items.at(-1)?.position, isRaw]);
  const scrolled = ({ target: { scrollHeight, scrollTop, clientHeight } }) =>
    (followsEnd.current = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS);

  const draw = ({ items }) =>
    items.length
      ? html`<ol class="conversation" ref=${list} tabindex="0" onScroll=${scrolled}>
            ${items.map((item) => html`<${Message} key=${item.position} item=${item} isRaw=${isRaw} />`)}
          </ol>
          <${Pager}
            name="until" current=${until} next=${items[0].position - 1 || null} labels=${["Latest", "Earlier"]}
          />`
      : html`<${Empty} title="No items">This stream is empty.<//>`;
  return html`<section class="card" aria-label="Conversation">
    <header>
      <h2 class="name">${name}</h2>
      <div class="actions">
        ${page.data && html`<span class="faint">${plural(page.data.length, "item")}</span>`}
        <a class="button" href=${linkWith({ raw: isRaw ? null : 1 })}>
          ${isRaw ? "Show as chat" : "Show as JSON"}
        </a>
      </div>
    </header>
    ${loaded(page, draw)}
  </section>`;
}

export function Streams({ params: { path, after, name, until, raw } }) {
  const page = useRead("v1/streams", { path, after, limit: PAGE + 1 });
  const shown = name ?? page.data?.[0]?.name;
  const row = (stream) =>
    html`<li key=${stream.name}>
      <a href=${linkWith({ name: stream.name, until: null })} aria-current=${stream.name === shown ? "true" : null} data-row>
        <span class="name clip">${stream.name}</span>
        <span class="preview">${count(stream.length)}</span>
      </a>
    </li>`;
  const list = (streams) =>
    streams.length
      ? html`<ul class="tree">${streams.slice(0, PAGE).map(row)}</ul>
          <${Pager}
            name="after" current=${after} next=${streams[PAGE] && streams[PAGE - 1].name} labels=${["First", "Next"]}
          />`
      : html`<${Empty} title=${path ? "No streams under this path" : "No streams yet"} />`;
  const filter = html`<${Filter}
    name="path" label="Path" value=${path} resets=${{ after: null }}
  />`;
  return html`
    <${Heading} title="Streams" about="Conversations, and other lists that agents append to." />
    <div class="browser">
      <${Card} title="Streams" aside=${filter}>${loaded(page, list)}<//>
      ${
        shown
          ? html`<${Conversation}
              key=${shown} name=${shown} until=${until} isRaw=${Boolean(raw)}
            />`
          : page.data &&
            html`<div class="card">
            <${Empty} icon="streams" title="Nothing to read" code='board.append("chat/1", [{"role": "user", "content": "Hi"}])'>
              Messages appear here as agents append them.
            <//>
          </div>`
      }
    </div>
  `;
}
