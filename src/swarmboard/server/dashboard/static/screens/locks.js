import { read, write } from "../api.js";
import { clock, may, useRead } from "../live.js";
import { Agent, Ago, duration, Empty, Heading, loaded, TaskLink } from "../parts/basics.js";
import { confirm, done, failed } from "../parts/dialogs.js";
import { link } from "../route.js";
import { html } from "../vendor/preact.js";

export const nameOf = (path) => path || "(the board)";

const covers = (path, other) => !path || `${other}/`.startsWith(`${path}/`);
export const excludes = (lock, path) => covers(lock.path, path) || covers(path, lock.path);

async function breakLock({ path, agent, task, token }) {
  const body = html`<p>
    <strong>${agent}</strong> loses <code>${nameOf(path)}</code>, and its next write is refused.${" "}
    ${task ? "Its step ends, and the task runs again." : "It also loses the paths that it locked with this one."}
  </p>`;
  if (!(await confirm("Break this lock?", body, "Break lock"))) return;
  // The lock may have changed hands while the question was open.
  const locks = await read("v1/locks");
  if (!locks.some((lock) => lock.path === path && lock.token === token)) {
    return done(`${agent} no longer holds that lock, so nothing was broken.`, "warn");
  }
  await write("break_lock", { path, token });
  await done(`Broke the lock on ${nameOf(path)}.`);
}

const TimeLeft = ({ expires }) => duration(Date.parse(expires) - clock.use());

const row = (lock) =>
  html`<tr key=${lock.path}>
    <td class="fill">
      <div class="clip">
        <a class="name" href=${link("log", { path: lock.path })} data-row>${nameOf(lock.path)}</a>
      </div>
    </td>
    <td><${Agent} name=${lock.agent} /></td>
    <td class="wide">${lock.task && html`<${TaskLink} id=${lock.task} />`}</td>
    <td class="wide number"><${Ago} time=${lock.since} /></td>
    <td class="number">${lock.expires && html`<${TimeLeft} expires=${lock.expires} />`}</td>
    ${
      may("manage") &&
      html`<td>
        <button class="danger" onClick=${() => breakLock(lock).catch(failed)}>Break</button>
      </td>`
    }
  </tr>`;

const table = (locks) =>
  html`<table>
    <thead>
      <tr>
        <th>Path</th><th>Holder</th><th class="wide">Task</th>
        <th class="wide number">Taken</th><th class="number">Time left</th>
        ${may("manage") && html`<td />`}
      </tr>
    </thead>
    <tbody>${locks.map(row)}</tbody>
  </table>`;

export function Locks() {
  const empty = html`<${Empty} icon="locks" title="No locks are held" code='with board.lock("code"): ...'>
    A lock keeps every other writer out of a path.
  <//>`;
  return html`
    <${Heading} title="Locks" about="A holder renews its lease for as long as it is alive." />
    <section class="card" aria-label="Locks">
      ${loaded(useRead("v1/locks"), (locks) => (locks.length ? table(locks) : empty))}
    </section>
  `;
}
