// A version-checked edit. Whatever goes wrong, what was typed stays.
import { write } from "../api.js";
import { Json } from "../json.js";
import { Problem } from "../parts/basics.js";
import { done } from "../parts/dialogs.js";
import { Diff } from "../parts/value.js";
import { html, useLayoutEffect, useRef, useState } from "../vendor/preact.js";

/** Without `name`, it makes a new entry. `latest` is the entry as the board has it now. */
export function Editor({ name, latest, onClose }) {
  const [base, setBase] = useState(latest);
  const [firstText] = useState(() => latest?.value.pretty() ?? "");
  const [error, setError] = useState(null);
  const [isSaving, setSaving] = useState(false);
  const form = useRef();
  useLayoutEffect(() => form.current.elements[0].focus(), []);

  async function save(event) {
    event.preventDefault();
    if (isSaving) return;
    const { key = name, text, reason } = Object.fromEntries(new FormData(form.current));
    setSaving(true);
    try {
      const [value, version] = [Json.typed(text), base?.version ?? 0];
      await write("put", { key, value, version, reason: reason || null, keep_ttl: true });
      await done(`Saved ${key}.`);
      onClose(key);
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
    setError(null);
  };

  return html`<form class="form" ref=${form} onSubmit=${save}>
    ${
      !name &&
      html`<label>Key<input class="name" name="key" required spellcheck=${false} /></label>`
    }
    <label>
      Value, as JSON
      <textarea
        name="text" required spellcheck=${false} defaultValue=${firstText}
        rows=${Math.min(24, firstText.split("\n").length + 3)}
      />
    </label>
    <label>Reason<input name="reason" placeholder="Kept in the log with the change" /></label>
    ${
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
      <button type="button" onClick=${() => onClose()}>Discard</button>
      <span class="faint">
        ${base ? `Saves only over version ${base.version}.` : "Saves only if the key has no value."}
      </span>
    </div>
  </form>`;
}
