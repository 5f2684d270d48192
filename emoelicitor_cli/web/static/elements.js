// The page's building blocks. Text reaches the document as text nodes, never as markup.

import { model } from "./api.js";

export const byId = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const button = (label, onclick) => element("button", { onclick }, label);

export function onEnter(box, action) {
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

export function say(status, ...content) {
  status.classList.remove("busy");
  status.replaceChildren(...content);
}

export function sayBusy(status, text) {
  say(status, text);
  status.classList.add("busy");
}

function copyButton(paragraph) {
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(paragraph.textContent);
      copy.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from a page that another machine serves over plain HTTP.
      getSelection().selectAllChildren(paragraph);
      copy.textContent = "Selected: press Ctrl+C";
    }
  });
  copy.onblur = () => (copy.textContent = "Copy");
  return copy;
}

export function replyCard({ reply, reaction, probability, notice, detail }, ...actions) {
  const text = element("p", { className: "text" }, reply);
  const notices = (notice?.split(", ") ?? []).map((name) => element("p", { className: "notice" }, model.notices[name]));
  const isScored = typeof probability === "number";
  const footer = element(
    "div",
    { className: "row" },
    isScored && element("progress", { value: probability, ariaHidden: "true" }),
    element("span", { className: "chance" }, isScored && `${percent(probability)} ${reaction}`),
    copyButton(text),
    ...actions,
  );
  return element("li", {}, ...notices, text, reply && footer, detail && element("p", { className: "hint" }, detail));
}
