// Requests, and the key that they carry.
//
// The key is in localStorage, which no other port of this machine can read, and is taken out of the
// address at once, so that links can be shared.

const STORED = "tekrun-key";

export class Failure extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const keyIn = (link) => /#key=(\w+)/.exec(link)?.[1];

/** Keeps a key if it is the right one, as any site can send the browser here with another. */
export async function tryKey(key) {
  const isRight = await request("/key", "GET", key).then(Boolean, () => false);
  if (isRight) localStorage.setItem(STORED, key);
  return isRight;
}

/** Gives the response, or throws a Failure. */
export async function request(path, method = "GET", key = localStorage.getItem(STORED)) {
  const headers = { Authorization: `Bearer ${key}` };
  const response = await fetch(`/api${path}`, { method, headers }).catch(() => {
    throw new Failure(0, "tekrun does not answer. This page goes on when `tekrun ui` runs again.");
  });
  if (!response.ok) throw new Failure(response.status, await response.text());
  return response;
}

/** Waits that long, and then until the tab is in view. */
export async function pause(milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (document.hidden) {
    await new Promise((resolve) =>
      document.addEventListener("visibilitychange", resolve, { once: true }),
    );
  }
}
