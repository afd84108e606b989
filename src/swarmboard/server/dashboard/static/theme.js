// Light or dark: the system's choice, until the reader makes one.
import { store } from "./store.js";

const SAVED = "swarmboard.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const chosen = () => localStorage.getItem(SAVED) ?? (system.matches ? "dark" : "light");

export const theme = store();

function apply() {
  document.documentElement.dataset.theme = chosen();
  theme.set(chosen());
}

export function switchTheme() {
  localStorage.setItem(SAVED, theme.get() === "dark" ? "light" : "dark");
  apply();
}

system.addEventListener("change", apply);
apply();
