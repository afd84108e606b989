// A version-checked edit. Whatever goes wrong, what was typed stays.
import { write } from "../api.js";
import { Json } from "../json.js";
import { Problem } from "../parts/basics.js";
import { done } from "../parts/dialogs.js";
import { Diff } from "../parts/value.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

// Unsaved edits by key, so that a look at another key, revision or screen loses nothing.
const drafts = new Map();
export const hasDraft = (name) => drafts.has(name);
addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());

/**
 * Without `name`, it makes a new entry. `latest` is the entry as the board has it now: null if
 * there is none, and undefined while that is not known.
 */
export function Editor({ name, latest, onClose }) {
  const [first] = useState(
    () => drafts.get(name) ?? { base: latest, text: latest?.value.pretty() ?? "" },
  );
  const [base, setBase] = useState(first.base);
  const [error, setError] = useState(null);
  const [isSaving, setSaving] = useState(false);
  const form = useRef();
  useLayoutEffect(() => form.current.elements[0].focus(), []);

  const fields = () => Object.fromEntries(new FormData(form.current));
  const keep = (over) => drafts.set(name, { ...fields(), base: over });
  const close = (key) => {
    drafts.delete(name);
    onClose(key);
  };

  async function save(event) {
    event.preventDefault();
    if (isSaving) return;
    const { key = name, text, reason } = fields();
    setSaving(true);
    try {
      const [value, version] = [Json.typed(text), base?.version ?? 0];
      await write("put", { key, value, version, reason: reason || null, keep_ttl: true });
      drafts.delete(name);
      await done(`Saved ${key}.`);
      close(key);
    } catch (refusal) {
      setError(
        refusal instanceof SyntaxError
          ? new Error(`This is not JSON. ${refusal.message}`)
          : refusal,
      );
    } finally {
      setSaving(false);
    }
  }
  const rebase = () => {
    setBase(latest);
    keep(latest);
    setError(null);
  };

  return html`<form class="form" ref=${form} onSubmit=${save} onInput=${() => keep(base)}>
    ${
      !name &&
      html`<label>
        Key<input class="name" name="key" required spellcheck=${false} defaultValue=${first.key} />
      </label>`
    }
    <label>
      Value, as JSON
      <textarea
        name="text" required spellcheck=${false} defaultValue=${first.text}
        rows=${Math.min(24, first.text.split("\n").length + 3)}
      />
    </label>
    <label>
      Reason
      <input name="reason" placeholder="Kept in the log with the change" defaultValue=${first.reason} />
    </label>
    ${
      latest !== undefined &&
      latest?.version !== base?.version &&
      !isSaving &&
      html`<div class="notice warn">
      <p>
        ${latest ? `${latest.agent} has changed this entry` : "This entry was deleted"} since you began.
      </p>
      <${Diff} before=${base?.value} after=${latest?.value} />
      <button type="button" onClick=${rebase}>Let my edit replace that change</button>
    </div>`
    }
    <${Problem} error=${error} />
    <div class="actions">
      <button class="primary" disabled=${isSaving}>Save</button>
      <button type="button" onClick=${() => close()}>Discard</button>
      <span class="faint">
        ${base ? `Saves only over version ${base.version}.` : "Saves only if the key has no value."}
      </span>
    </div>
  </form>`;
}
