import { Filter, Heading, Pager } from "../parts/basics.js";
import { Feed } from "../parts/feed.js";
import { html } from "../vendor/preact.js";

export function Log({ params: { path, agent, task, before } }) {
  const filter = (name, label, value) =>
    html`<${Filter} name=${name} label=${label} value=${value} resets=${{ before: null }} />`;
  const pager = ({ more, cursor }) =>
    html`<${Pager}
      name="before" current=${before} next=${more && cursor} labels=${["Newest", "Older"]}
    />`;
  return html`
    <${Heading} title="Log" about="Who changed what, and why.">
      ${filter("path", "Path", path)}${filter("agent", "Agent", agent)}${filter("task", "Task", task)}
    <//>
    <${Feed}
      title="Events" limit=${50} filters=${{ path, agent, task, after: before }} footer=${pager}
    />
  `;
}
