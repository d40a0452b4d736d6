// Shows the page of the browser's address, and keeps it up to date.

import { pause, request } from "./api.js";
import { morph } from "./morph.js";

/** After a failure, in milliseconds. */
const RETRY = 2000;
/** A slow cluster is left alone for this many times as long as its answer took. */
const RESTRAINT = 3;

// The server's own pages are the only text that is ever parsed as HTML.
const rules = { createHTML: (html) => html };
const policy = window.trustedTypes?.createPolicy("page", rules) ?? rules;

const byId = (id) => document.getElementById(id);
const main = () => document.querySelector("main");

/** Only the latest call of `show` goes on. */
let latest = 0;

export function go(address) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  show();
}

export async function show() {
  const turn = ++latest;
  for (let isFirst = true; turn === latest; isFirst = false) {
    const start = performance.now();
    const outcome = await load().catch((failure) => failure);
    if (turn !== latest) return;
    const hasFailed = outcome instanceof Error;
    report(hasFailed ? outcome : null);
    if (!hasFailed) put(outcome, isFirst);
    else if (isFirst && outcome.status) morph(main(), document.createElement("main"));
    await pause(
      Math.max(hasFailed ? RETRY : outcome.dataset.poll, RESTRAINT * (performance.now() - start)),
    );
  }
}

async function load() {
  const response = await request(
    (location.pathname === "/" ? "/runs" : location.pathname) + location.search,
  );
  const html = policy.createHTML(await response.text());
  return new DOMParser().parseFromString(html, "text/html").querySelector("main");
}

function report(failure) {
  const isLocked = failure?.status === 401;
  byId("lock").hidden = !isLocked;
  main().hidden = isLocked;
  byId("trouble").hidden = !failure || isLocked;
  setText(byId("trouble"), failure?.message ?? "");
}

/** A screen reader says a live region's text again each time that it is set. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function put(page, isFirst) {
  const { title, place, path } = page.dataset;
  const isNew = page.id !== main().id;
  // A name or `last` may mean another run tomorrow.
  if (path && path !== location.pathname)
    history.replaceState(null, "", path + location.search + location.hash);
  morph(main(), page);
  document.title = `${title} · tekrun`;
  setText(byId("place"), place);
  setText(byId("news"), title);
  const filter = byId("filter");
  if (isFirst && filter && filter !== document.activeElement) filter.value = filter.defaultValue;
  if (isNew && !location.hash) scrollTo(0, 0);
  if (isFirst) revealCurrent();
}

/** Scrolls the graph, and not the window, to the task that is shown. */
function revealCurrent() {
  const view = byId("graph") ?? byId("timeline");
  const item = view?.querySelector("[aria-current]")?.getBoundingClientRect();
  if (!item) return;
  const frame = view.getBoundingClientRect();
  const offset = (start, end) =>
    item[start] < frame[start] || item[end] > frame[end]
      ? (item[start] + item[end] - frame[start] - frame[end]) / 2
      : 0;
  view.scrollBy(offset("left", "right"), offset("top", "bottom"));
}
