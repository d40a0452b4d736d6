// <tekrun-log>: follows a log, searches it, and links to its lines.

import { pause, request } from "./api.js";
import { Lines } from "./log-lines.js";
import { Search } from "./log-search.js";
import { setText } from "./page.js";

/** Milliseconds between looks at a log that is new to the page, that goes on, or that does not. */
const [EAGER, POLL, CALM] = [30, 200, 2000];
/** A search waits this long for the next letter. */
const TYPING = 80;

export class Log extends HTMLElement {
  #lines;
  #search;
  #follows = false;
  /** How far it was scrolled when last seen. */
  #top = 0;
  /** A line of a link, which has not been read yet. */
  #awaited = null;
  #leaving = new AbortController();

  connectedCallback() {
    const { source } = this.dataset;
    const screen = this.querySelector(".screen");
    this.#lines = new Lines(screen, source);
    this.#search = new Search(source, "");
    this.#follow(true);
    this.#press("expand", document.body.classList.contains("expanded"));
    this.#readAddress();

    screen.addEventListener("scroll", () => this.#onScroll());
    screen.addEventListener("keydown", (event) => this.#onKey(event));
    this.addEventListener("click", (event) => this.#onClick(event));
    this.addEventListener("input", ({ target }) => this.#find(target.value));
    this.querySelector("input").addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.#step(event.shiftKey ? -1 : 1);
    });
    addEventListener("hashchange", () => this.#readAddress(), { signal: this.#leaving.signal });
    new ResizeObserver(() => this.#settle()).observe(screen);
    this.#read();
  }

  disconnectedCallback() {
    this.#leaving.abort();
  }

  /** Puts this log in the address, so that the page stays with it when the run moves on. */
  pin() {
    const { from, to } = this.#lines.marked ?? {};
    const hash = from === undefined ? "" : `#L${from + 1}${to > from ? `-${to + 1}` : ""}`;
    const address = new URL(this.dataset.link + hash, location);
    if (address.href !== location.href) history.replaceState(null, "", address);
  }

  #readAddress() {
    const [, from, to = from] = /^#L(\d+)(?:-(\d+))?$/.exec(location.hash) ?? [];
    if (!from) return;
    this.#follow(false);
    this.#lines.marked = { from: from - 1, to: to - 1 };
    this.#awaited = from - 1;
    this.#settle();
  }

  async #read() {
    for (let delay = EAGER; this.isConnected; delay = Math.min(2 * delay, POLL)) {
      try {
        const answer = await this.#lines.update();
        this.#settle();
        await this.#search.extend(this.#lines.held.end);
        this.#describe(answer);
        if (answer.problem) return;
        // The server holds a log only while it is asked for.
        await pause(answer.ended ? CALM : delay);
      } catch {
        // The page itself says what is wrong.
        await pause(CALM);
      }
    }
  }

  #describe({ ended, problem }) {
    const { start, end } = this.#lines.held;
    const remark = this.querySelector(".remark");
    const dropped =
      start > 0 &&
      `The first ${start.toLocaleString("en")} lines are left out; \`tekrun logs\` prints them.`;
    setText(remark, problem || dropped || (ended && !end ? "It printed nothing." : ""));
    remark.hidden = !remark.textContent;
    setText(
      this.querySelector(".total"),
      `${end.toLocaleString("en")} line${end === 1 ? "" : "s"}`,
    );
    this.#tally();
  }

  #tally() {
    setText(this.querySelector("output"), this.#search.tally(this.#lines.marked?.from));
  }

  /** Goes where the view should be, now that the log or the window has another size. */
  #settle() {
    const lines = this.#lines;
    if (this.#follows) {
      lines.scrollToEnd();
      this.#top = lines.screen.scrollTop;
    } else if (this.#awaited !== null && this.#awaited < lines.held.end) {
      this.scrollIntoView({ block: "nearest" });
      lines.reveal(this.#awaited);
      this.#awaited = null;
    }
    lines.draw();
  }

  #press(name, isPressed) {
    this.querySelector(`[name=${name}]`).setAttribute("aria-pressed", isPressed);
  }

  #follow(follows) {
    this.#follows = follows;
    this.#press("follow", follows);
  }

  #onScroll() {
    const { isAtEnd, marked } = this.#lines;
    const top = this.#lines.screen.scrollTop;
    // The end also leaves the view when the screen shrinks, which is not the reader's doing.
    if (!isAtEnd && top < this.#top) {
      if (this.#follows) this.pin();
      this.#follow(false);
    } else if (isAtEnd && top > this.#top && !marked) {
      this.#follow(true);
    }
    this.#top = top;
    this.#lines.draw();
  }

  #mark(from, to = from) {
    this.#follow(false);
    this.#awaited = null;
    this.#lines.marked = { from: Math.min(from, to), to: Math.max(from, to) };
    this.#lines.reveal(to);
    this.#tally();
    this.pin();
  }

  async #find(text) {
    this.pin();
    await pause(TYPING);
    if (text !== this.querySelector("input").value || text === this.#search.text) return;
    const search = (this.#search = new Search(this.dataset.source, text));
    const lines = this.#lines;
    lines.find = text;
    await search.extend(lines.held.end).catch(() => {});
    if (search !== this.#search) return;
    const first = search.beside((lines.marked?.from ?? 0) - 1, 1);
    if (first === undefined) this.#tally();
    else this.#mark(first);
  }

  #step(direction) {
    const match = this.#search.beside(this.#lines.marked?.from ?? -1, direction);
    if (match !== undefined) this.#mark(match);
  }

  #onKey(event) {
    const { held, marked, firstInView } = this.#lines;
    const direction = { j: 1, k: -1 }[event.key];
    if (event.key === "Escape") event.target.blur();
    if (!direction || event.ctrlKey || event.metaKey || event.altKey || !held.end) return;
    event.preventDefault();
    this.#mark(
      Math.min(Math.max(marked ? marked.from + direction : firstInView, held.start), held.end - 1),
    );
  }

  #onClick(event) {
    const number = event.target.closest("[data-number]")?.dataset.number;
    if (number) {
      event.preventDefault();
      this.#mark((event.shiftKey ? this.#lines.marked?.from : null) ?? number - 1, number - 1);
    }
    const tools = {
      previous: () => this.#step(-1),
      next: () => this.#step(1),
      follow: () => {
        this.#follow(!this.#follows);
        this.#settle();
      },
      download: () => this.#download(),
      expand: () => this.#press("expand", document.body.classList.toggle("expanded")),
    };
    tools[event.target.closest("button")?.name]?.();
  }

  async #download() {
    const text = await (await request(`/log/text${this.dataset.source}`)).blob();
    const link = Object.assign(document.createElement("a"), {
      href: URL.createObjectURL(text),
      download: this.dataset.file,
    });
    link.click();
    URL.revokeObjectURL(link.href);
  }
}
