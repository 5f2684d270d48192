// The conversation: who said what, and which of the speakers the replies are written for.

import { call } from "./api.js";
import { button, byId, element, onEnter, say } from "./elements.js";

const OWN_NAME = /^(me|you|assistant)$/i;
const [ME, THEM] = ["Me", "Them"];

export class Chat {
  #messages = [];
  #me = null; // until a speaker is known to be the page's user
  #adding = Promise.resolve();

  constructor(onChange) {
    this.onChange = onChange;
    onEnter(byId("message"), () => this.addTyped());
    byId("add-theirs").onclick = () => this.addTyped();
    byId("add-mine").onclick = () => this.addTyped(true);
    byId("background").oninput = () => this.#changed();
    byId("clear").onclick = () => this.replace([]);
    byId("me").onchange = (event) => {
      this.#me = event.target.value || null;
      this.#changed();
    };
  }

  replace(messages) {
    [this.#messages, this.#me] = [[], null];
    this.#add(messages);
  }

  addMine(text) {
    this.#add([{ speaker: (this.#me ??= ME), text }]);
  }

  takeLast() {
    const { text } = this.#messages.pop();
    this.#changed();
    return text;
  }

  // Moves the box's text into the conversation, after whatever is on its way there. Tells whether that went well.
  addTyped(isMine = false) {
    this.#adding = this.#adding.then(async () => {
      const box = byId("message");
      const text = box.value;
      if (!text.trim()) return true;
      box.value = "";
      try {
        const read = await call("transcript", { text });
        if (isMine && read.length === 1 && read[0].speaker !== (this.#me ?? ME)) this.addMine(text.trim());
        else this.#add(read.map((message) => ({ ...message, speaker: message.speaker || this.#them() })));
        return true;
      } catch (error) {
        box.value = text + box.value;
        say(byId("chat-status"), error.message);
        return false;
      }
    });
    return this.#adding;
  }

  get endsWithMine() {
    return this.#messages.at(-1)?.speaker === this.#me;
  }

  // Why no reply can be written yet, if there is a reason.
  get obstacle() {
    if (!this.#messages.length) return "First add what the other person said to the conversation.";
    if (this.#me === null && this.#speakers().length > 1) return "First choose which speaker is you.";
    return this.endsWithMine ? "The last message is yours. Add their answer, or take yours back." : null;
  }

  get forModel() {
    const isGroup = this.#speakers().filter((name) => name !== this.#me).length > 1;
    const turns = this.#messages.map(({ speaker, text }) =>
      speaker === this.#me
        ? { role: "assistant", content: text }
        : { role: "user", content: isGroup ? `${speaker}: ${text}` : text },
    );
    const background = byId("background").value.trim();
    return background ? [{ role: "system", content: background }, ...turns] : turns;
  }

  #speakers() {
    return [...new Set(this.#messages.map(({ speaker }) => speaker))];
  }

  #them() {
    return this.#messages.findLast(({ speaker }) => speaker !== this.#me)?.speaker ?? THEM;
  }

  #add(messages) {
    const spellings = new Map(this.#speakers().map((name) => [name.toLowerCase(), name]));
    for (const { speaker, text } of messages) {
      this.#messages.push({ speaker: spellings.get(speaker.toLowerCase()) ?? speaker, text });
    }
    this.#me ??= this.#speakers().find((name) => OWN_NAME.test(name)) ?? null;
    this.#changed();
    byId("messages").scrollTop = byId("messages").scrollHeight;
  }

  #changed() {
    const speakers = this.#speakers();
    const choices = [...new Set([this.#me ?? "", ...speakers])];
    byId("me").replaceChildren(...choices.map((name) => new Option(name || "Choose…", name)));
    if (!choices.includes(ME)) byId("me").append(new Option("None of them", ME));
    byId("who").hidden = speakers.length < 2;
    byId("example").hidden = speakers.length > 0;
    byId("clear").hidden = speakers.length === 0;
    byId("messages").replaceChildren(...this.#messages.map((message) => this.#bubble(message)));
    say(byId("chat-status"));
    this.onChange();
  }

  #bubble(message) {
    const isMine = message.speaker === this.#me;
    const edit = (change) => () => {
      change();
      this.#changed();
      byId("messages").focus();
    };
    const swap = edit(() => (message.speaker = isMine ? this.#them() : (this.#me ??= ME)));
    const remove = edit(() => this.#messages.splice(this.#messages.indexOf(message), 1));
    const heading = element(
      "div",
      { className: "row" },
      element("span", { className: "speaker" }, message.speaker),
      button(isMine ? "Make theirs" : "Make mine", swap),
      button("Remove", remove),
    );
    return element("li", { className: isMine ? "mine" : "" }, heading, element("p", { className: "text" }, message.text));
  }
}
