// The lines of a log. Only those near the view are fetched, and only those in it are elements.

import { request } from "./api.js";

/** In pixels, as in log.css. */
const HEIGHT = 20;
/** How many lines are fetched at a time. */
const PAGE = 250;
/** How many lines beyond each edge of the view are elements. */
const SPARE = 30;
const MOST_PAGES = 40;

const pageOf = (line) => Math.floor(line / PAGE);

/** Lines are counted from zero here, and from one for people. */
export class Lines {
  /** The numbers of the lines that the server has. */
  held = { start: 0, end: 0 };
  /** What is highlighted. */
  #find = "";
  #marked = null;
  /** Each page's first line and its lines, by the page's number, oldest first. */
  #pages = new Map();
  #pending = new Set();
  /** Each row's element and what it shows, by its line. */
  #rows = new Map();

  constructor(screen, source) {
    Object.assign(this, { screen, source, sheet: screen.firstElementChild });
  }

  get isAtEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.screen;
    return scrollHeight - scrollTop - clientHeight < HEIGHT;
  }

  get firstInView() {
    return this.held.start + Math.ceil(this.screen.scrollTop / HEIGHT);
  }

  get marked() {
    return this.#marked;
  }

  /** Marks the lines `from` and `to` and those between, or none. */
  set marked(range) {
    this.#marked = range;
    this.draw();
  }

  set find(text) {
    this.#find = text;
    this.#pages.clear();
    this.#pending = new Set();
    this.draw();
  }

  scrollToEnd() {
    this.screen.scrollTop = this.screen.scrollHeight;
  }

  reveal(line) {
    const { screen } = this;
    const top = (line - this.held.start) * HEIGHT;
    if (top < screen.scrollTop || top + 2 * HEIGHT > screen.scrollTop + screen.clientHeight) {
      screen.scrollTop = top - screen.clientHeight / 3;
    }
    this.draw();
  }

  /** Asks how far the log has come. Its last line may have changed, if that had not ended. */
  async update() {
    const last = pageOf(Math.max(this.held.end - 1, 0));
    const answer = await this.#fetch(last);
    for (const page of this.#pages.keys()) if (page > last) this.#pages.delete(page);
    // A log that nobody looked at for a while is read anew, and must first catch up.
    if (answer.held.end >= this.held.end || answer.ended) this.#resize(answer.held);
    return answer;
  }

  #resize(held) {
    const [dropped, top] = [held.start - this.held.start, this.screen.scrollTop];
    this.held = held;
    this.sheet.style.height = `${(held.end - held.start) * HEIGHT}px`;
    this.sheet.style.setProperty("--digits", String(held.end).length);
    if (dropped) this.screen.scrollTop = top - dropped * HEIGHT;
  }

  async #fetch(page) {
    const find = this.#find;
    const wanted = new URLSearchParams({ from: page * PAGE, count: PAGE, find });
    const answer = await (await request(`/log/lines${this.source}&${wanted}`)).json();
    const first = Math.max(page * PAGE, answer.held.start);
    const isWhole = first + answer.lines.length >= Math.min((page + 1) * PAGE, this.held.end);
    if (find === this.#find && isWhole) {
      this.#pages.delete(page);
      this.#pages.set(page, { first, lines: answer.lines });
      if (this.#pages.size > MOST_PAGES) this.#pages.delete(this.#pages.keys().next().value);
    }
    return answer;
  }

  /** A page that could not be had is asked for again at the next drawing. */
  async #need(page) {
    const pending = this.#pending;
    if (this.#pages.has(page) || pending.has(page)) return;
    pending.add(page);
    await this.#fetch(page).catch(() => {});
    pending.delete(page);
    if (this.#pages.has(page)) this.draw();
  }

  draw() {
    const { held, screen } = this;
    const from = Math.max(held.start, this.firstInView - SPARE);
    const to = Math.min(
      held.end,
      this.firstInView + Math.ceil(screen.clientHeight / HEIGHT) + SPARE,
    );
    const last = Math.min(pageOf(to) + 1, pageOf(held.end - 1));
    for (let page = Math.max(pageOf(from) - 1, pageOf(held.start)); page <= last; page++)
      this.#need(page);

    for (const [line, row] of this.#rows) {
      if (line >= from && line < to) continue;
      row.element.remove();
      this.#rows.delete(line);
    }
    // Rows stay in the order of their lines, for selections and screen readers.
    for (let line = to - 1, next = null; line >= from; line--) {
      if (!this.#rows.has(line))
        this.#rows.set(line, { element: this.sheet.insertBefore(newRow(line), next) });
      next = this.#fill(this.#rows.get(line), line);
    }
  }

  #fill(row, line) {
    const page = this.#pages.get(pageOf(line));
    const spans = page?.lines[line - page.first];
    if (spans && spans !== row.spans) {
      const isSame = row.spans && JSON.stringify(spans) === JSON.stringify(row.spans);
      if (!isSame) row.element.lastChild.replaceChildren(...spans.map(newSpan));
      row.spans = spans;
    }
    row.element.style.top = `${(line - this.held.start) * HEIGHT}px`;
    row.element.classList.toggle("marked", line >= this.#marked?.from && line <= this.#marked?.to);
    return row.element;
  }
}

function newRow(line) {
  const [row, link, text] = ["div", "a", "samp"].map((name) => document.createElement(name));
  Object.assign(link, { href: `#L${line + 1}`, tabIndex: -1, ariaLabel: `Line ${line + 1}` });
  link.dataset.number = line + 1;
  row.append(link, text);
  return row;
}

function newSpan({ text, ink, paper, effects, found }) {
  if (!ink && !paper && !effects.length && !found) return text;
  const span = document.createElement("span");
  span.textContent = text;
  span.classList.add(...effects);
  span.classList.toggle("found", found);
  span.classList.toggle("papered", Boolean(paper));
  if (ink) span.style.setProperty("--ink", ink);
  if (paper) span.style.setProperty("--paper", paper);
  return span;
}
