// What buttons and links do.

import { request } from "./api.js";
import { go, setText, show } from "./page.js";

/** How long a button says that it has worked, in milliseconds. */
const CONFIRMATION = 1500;

/** Each by the selector of what it is for. */
const actions = {
  "[data-opens]": (button) => document.getElementById(button.dataset.opens).showModal(),
  "[data-closes]": (button) => button.closest("dialog").close(),
  "[data-copies]": copyLink,
  "[data-does]": act,
  "a[href^='/']": (link, event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  },
};

export function onClick(event) {
  for (const [selector, action] of Object.entries(actions)) {
    const element = event.target.closest(selector);
    if (element && !event.defaultPrevented) return action(element, event);
  }
}

async function copyLink(button) {
  document.querySelector("tekrun-log")?.pin();
  await navigator.clipboard.writeText(location.href);
  const label = button.lastChild;
  label.data = "Copied";
  setText(document.getElementById("news"), "The link is copied");
  setTimeout(() => (label.data = "Copy link"), CONFIRMATION);
}

/** Cancels or resumes the run. A refusal is shown in the dialog that asked. */
async function act(button) {
  const dialog = button.closest("dialog");
  const refusal = dialog.querySelector("[role=alert]");
  const choices = dialog.querySelectorAll("[data-does]");
  refusal.hidden = true;
  choices.forEach((it) => (it.disabled = true));
  try {
    const response = await request(
      `${dialog.closest("main").dataset.path}/${button.dataset.does}`,
      "POST",
    );
    const next = await response.text();
    dialog.close();
    if (next) go(next);
    else show();
  } catch (failure) {
    refusal.textContent = failure.message;
    refusal.hidden = false;
    if (dialog.isConnected && !dialog.open) dialog.showModal();
  }
  choices.forEach((it) => (it.disabled = false));
}

export function onFilter({ target }) {
  if (target.id !== "filter") return;
  const address = new URL(location);
  address.searchParams.delete("page");
  if (target.value) address.searchParams.set("q", target.value);
  else address.searchParams.delete("q");
  history.replaceState(null, "", address);
  show();
}
