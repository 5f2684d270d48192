// Calls to the JSON API.

export async function call(name, body, signal) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${name}`, { ...request, signal }).catch(() => {
    throw new Error("The server does not answer. Is the demo still running?");
  });
  if (response.status === 413) throw new Error("This is more text than the server takes at once.");
  const answer = await response.json().catch(() => ({}));
  signal?.throwIfAborted();
  if (!response.ok) throw new Error(answer.error ?? `The server failed, with status ${response.status}.`);
  return answer;
}

// The checkpoint's reactions, and what it can do.
export const model = await call("model");

// Work of which only the latest counts: starting anew gives up what came before, so its answer is never shown.
export class Latest {
  #controller = new AbortController();

  cancel() {
    this.#controller.abort();
  }

  async run(work, onError) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) onError(error);
    }
  }
}
