// Shortcuts. Everything is also a plain link or button, which Tab reaches.
import { inform } from "./parts/dialogs.js";
import { go, link } from "./route.js";
import { switchTheme } from "./theme.js";
import { html } from "./vendor/preact.js";

function moveBy(step) {
  const rows = [...document.querySelectorAll("main [data-row]")];
  const place = rows.indexOf(document.activeElement);
  rows[Math.max(0, Math.min(place + step, rows.length - 1))]?.focus();
}

export function showShortcuts() {
  const lines = [
    ["1 – 8", "Go to a screen"],
    ["j", "Next row"],
    ["k", "Previous row"],
    ["/", "Filter"],
    ["t", "Switch the theme"],
    ["Ctrl Enter", "Save or answer"],
    ["?", "This list"],
  ];
  const line = ([keys, what]) => html`<dt><kbd>${keys}</kbd></dt><dd>${what}</dd>`;
  inform("Keyboard shortcuts", html`<dl class="facts">${lines.map(line)}</dl>`);
}

export function listenForKeys(screens) {
  const actions = {
    ...Object.fromEntries(screens.map((screen, n) => [n + 1, () => go(link(screen))])),
    j: () => moveBy(1),
    k: () => moveBy(-1),
    "/": () => document.querySelector("main [type=search]")?.focus(),
    t: switchTheme,
    "?": showShortcuts,
  };
  addEventListener("keydown", (event) => {
    const { key, target, ctrlKey, metaKey, altKey } = event;
    if (key === "Enter" && (ctrlKey || metaKey)) return target.form?.requestSubmit();
    const isTyping = target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (isTyping || ctrlKey || metaKey || altKey || !Object.hasOwn(actions, key)) return;
    event.preventDefault();
    actions[key]();
  });
}
