// The frame around every screen.
import { listenForKeys, showShortcuts } from "./keyboard.js";
import { follow, may, outage, session, useRead } from "./live.js";
import { count, Empty } from "./parts/basics.js";
import { Dialogs } from "./parts/dialogs.js";
import { Icon } from "./parts/icons.js";
import { link, queryString, route } from "./route.js";
import { Locks } from "./screens/locks.js";
import { Log } from "./screens/log.js";
import { Overview } from "./screens/overview.js";
import { Questions } from "./screens/questions.js";
import { State } from "./screens/state.js";
import { Streams } from "./screens/streams.js";
import { Task } from "./screens/task.js";
import { Tasks } from "./screens/tasks.js";
import { Why } from "./screens/why.js";
import { switchTheme, theme } from "./theme.js";
import { html, render, useEffect, useErrorBoundary } from "./vendor/preact.js";

const SCREENS = new Map([
  ["overview", Overview],
  ["state", State],
  ["tasks", Tasks],
  ["why", Why],
  ["locks", Locks],
  ["questions", Questions],
  ["streams", Streams],
  ["log", Log],
]);
const titleOf = (screen) => screen[0].toUpperCase() + screen.slice(1);
const focusMain = () => document.querySelector("main").focus({ preventScroll: true });

function BoardPicker({ name }) {
  const { data: boards = [] } = useRead("v1/boards");
  if (boards.length < 2) return html`<span class="board-name">${name}</span>`;
  const open = (event) => location.assign(queryString({ board: event.target.value }));
  return html`<select aria-label="Board" value=${name} onChange=${open}>
    ${boards.map((board) => html`<option value=${board.name}>${board.name}</option>`)}
  </select>`;
}

function Sidebar({ screen }) {
  const { board, revision, grant } = session.use();
  const isLive = !outage.use();
  const waiting = useRead("v1/questions").data?.length;
  const otherTheme = theme.use() === "dark" ? "light" : "dark";
  const item = (name) => html`<a href=${link(name)} aria-current=${name === screen ? "page" : null}>
    <${Icon} name=${name} />${titleOf(name)}
    ${name === "questions" && waiting > 0 && html`<span class="badge">${count(waiting)}</span>`}
  </a>`;
  return html`<aside class="sidebar">
    <div class="brand"><img src="static/logo.svg" alt="" /><strong>Swarmboard</strong></div>
    <div class="board">
      ${
        may("admin")
          ? html`<${BoardPicker} name=${board} />`
          : html`<span class="board-name">${board}</span>`
      }
    </div>
    <nav aria-label="Screens">${[...SCREENS.keys()].map(item)}</nav>
    <footer>
      <div class="connection">
        <span role="status" class="dot ${isLive ? "good" : "bad"}">
          ${isLive ? "Live" : "Offline"}
        </span>
        <span class="faint">revision ${count(revision)}</span>
        ${grant.read_only && html`<span class="faint">Read-only</span>`}
      </div>
      <button class="plain" aria-label="Use the ${otherTheme} theme" onClick=${switchTheme}>
        <${Icon} name=${otherTheme} />
      </button>
      <button class="plain shortcuts" aria-label="Keyboard shortcuts" onClick=${showShortcuts}>
        <${Icon} name="keyboard" />
      </button>
    </footer>
  </aside>`;
}

function Outage() {
  const error = outage.use();
  if (!error) return null;
  const advice = error.status === 0 || error.status >= 500 ? " Reconnecting…" : "";
  return html`<p class="notice bad" role="alert">${error.message}${advice}</p>`;
}

function Scope() {
  const { agent, paths, kinds } = session.use().grant;
  if (!paths && !kinds) return null;
  const part = (what, names) =>
    !names ? `all ${what}` : names.length ? `the ${what} ${names.join(", ")}` : `no ${what}`;
  return html`<p class="notice">
    The token of <strong>${agent}</strong> covers ${part("paths", paths)} and${" "}
    ${part("kinds of task", kinds)}. The rest of the board is hidden.
  </p>`;
}

function Screen({ screen, params }) {
  const [error] = useErrorBoundary((cause) => console.error(cause));
  if (error) return html`<${Empty} title="This screen could not be drawn">${error.message}<//>`;
  const View = screen === "tasks" && params.id ? Task : SCREENS.get(screen);
  return View
    ? html`<${View} ...${{ params }} />`
    : html`<${Empty} title="There is no such screen"><a href="#/">Go to the overview</a><//>`;
}

function App() {
  const { screen, params } = route.use();
  const board = session.use()?.board;
  const page = `${screen}/${params.id ?? ""}`;
  useEffect(() => {
    if (!board) return;
    document.title = `${titleOf(screen)} · ${board} · Swarmboard`;
    scrollTo(0, 0);
    if (document.activeElement.closest("nav")) focusMain();
  }, [page, board]);
  if (!board) return html`<main><${Outage} /></main>`;
  return html`
    <button class="skip" onClick=${focusMain}>Skip to the content</button>
    <${Sidebar} screen=${screen} />
    <main tabindex="-1">
      <${Outage} />
      <${Scope} />
      <${Screen} key=${page} screen=${screen} params=${params} />
    </main>
    <${Dialogs} />
  `;
}

listenForKeys([...SCREENS.keys()]);
render(html`<${App} />`, document.getElementById("app"));
follow();
