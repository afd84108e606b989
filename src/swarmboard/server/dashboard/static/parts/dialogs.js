// Confirmations, and word of what an action did.
import { outage, refresh } from "../live.js";
import { store } from "../store.js";
import { html, useLayoutEffect, useRef } from "../vendor/preact.js";

const TOAST_MILLISECONDS = 5000;
const dialog = store(null);
const toast = store(null);

/** Resolves to the form's fields, or to null if the reader backs out. */
export const confirm = (title, body, action) =>
  new Promise((resolve) => dialog.set({ title, body, action, resolve }));

export const inform = (title, body) => confirm(title, body, null);

/** A failure stays until it is dismissed. */
export function announce(text, tone = "good") {
  const shown = { text, tone };
  toast.set(shown);
  if (tone !== "bad")
    setTimeout(() => toast.get() === shown && toast.set(null), TOAST_MILLISECONDS);
}

/** Say that a write has landed, and show its effect at once. */
export function done(text, tone) {
  announce(text, tone);
  return refresh().catch(outage.set);
}

export const failed = (error) => announce(error.message, "bad");

function Dialog({ title, body, action, resolve }) {
  const element = useRef();
  useLayoutEffect(() => element.current.showModal(), []);
  const close = ({ target }) => {
    const fields = Object.fromEntries(new FormData(target.querySelector("form")));
    dialog.set(null);
    resolve(target.returnValue ? fields : null);
  };
  return html`<dialog ref=${element} aria-label=${title} onClose=${close}>
    <form method="dialog">
      <h2>${title}</h2>
      ${body}
      <div class="actions">
        <button value="" autofocus>${action ? "Back" : "Close"}</button>
        ${action && html`<button class="primary" value="yes">${action}</button>`}
      </div>
    </form>
  </dialog>`;
}

export function Dialogs() {
  const [asked, said] = [dialog.use(), toast.use()];
  return html`
    ${asked && html`<${Dialog} key=${asked.resolve} ...${asked} />`}
    <div class="toasts" aria-live="polite">
      ${
        said &&
        html`<div class="toast">
        <span class="dot ${said.tone}">${said.text}</span>
        <button class="plain" aria-label="Dismiss" onClick=${() => toast.set(null)}>×</button>
      </div>`
      }
    </div>
  `;
}
