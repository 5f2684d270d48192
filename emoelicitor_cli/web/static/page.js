// Suggestions and drafts. Whatever is shown belongs to the inputs as they are: a change takes it off the page.

import { Latest, call, model } from "./api.js";
import { Chat } from "./chat.js";
import { button, byId, onEnter, percent, replyCard, say, sayBusy } from "./elements.js";

const SUGGESTIONS = 3;
const OTHER_REACTIONS = 3;
const EXAMPLE = [
  { speaker: "Me", text: "How was the interview?" },
  { speaker: "Sam", text: "It went badly." },
  { speaker: "Sam", text: "They chose someone else." },
];

const [reaction, strength, draftBox] = ["reaction", "strength", "draft"].map(byId);
const [repliesStatus, draftsStatus] = ["replies-status", "drafts-status"].map(byId);
const [suggesting, scoring, rewording] = [new Latest(), new Latest(), new Latest()];
const drafts = new Map(); // from each text to its forecast, which is null until it is scored
let rewordings = [];
let scoredFor = "";
const chat = new Chat(conversationChanged);

const useButton = (text) => button("Add to chat", () => chat.addMine(text));

// Whether the conversation, with anything still in its box, can be answered. If not, the status says why.
async function isReady(status) {
  if (!(await chat.addTyped())) return false;
  if (chat.obstacle) say(status, chat.obstacle, ...(chat.endsWithMine ? [takeBackButton()] : []));
  return !chat.obstacle;
}

function takeBackButton() {
  return button(model.can_predict ? "Score it as a draft" : "Remove it", () => {
    const own = [];
    while (chat.endsWithMine) own.unshift(chat.takeLast());
    drafts.set(own.join("\n"), null);
    if (model.can_predict) scoreDrafts();
  });
}

async function suggest() {
  if (!(await isReady(repliesStatus))) return;
  clearReplies();
  if (!reaction.value) return say(repliesStatus, "First choose how they should feel.");
  sayBusy(repliesStatus, `Writing replies for ${reaction.value}…`);
  const body = { messages: chat.forModel, reaction: reaction.value, num_replies: SUGGESTIONS };
  if (model.strength !== null) body.strength = strength.valueAsNumber;
  await suggesting.run(
    async (signal) => {
      const replies = await call("reply", body, signal);
      byId("replies").replaceChildren(...replies.map((item) => replyCard(item, useButton(item.reply))));
      say(repliesStatus);
    },
    (error) => say(repliesStatus, error.message),
  );
}

// Moves the box's text among the drafts, and gives it. Without any, it gives the latest draft.
async function takeDraft() {
  const text = draftBox.value.trim() || [...drafts.keys()].at(-1);
  if (!text) return say(draftsStatus, "First write a reply of your own in the box.");
  if (!(await isReady(draftsStatus))) return;
  if (draftBox.value.trim() === text) draftBox.value = "";
  const forecast = drafts.get(text) ?? null;
  drafts.delete(text);
  drafts.set(text, forecast);
  return text;
}

function scoreDrafts() {
  showDrafts();
  return scoring.run(
    async (signal) => {
      for (const [text, known] of drafts) {
        if (known || chat.obstacle) continue;
        const forecast = await call("predict", { messages: chat.forModel, reply: text }, signal);
        if (drafts.has(text)) drafts.set(text, forecast);
        showDrafts();
      }
    },
    (error) => say(draftsStatus, error.message),
  );
}

async function score() {
  say(draftsStatus);
  if (await takeDraft()) await scoreDrafts();
}

async function reword() {
  if (!reaction.value) return say(draftsStatus, "First choose how they should feel.");
  const draft = await takeDraft();
  if (!draft) return;
  rewordings = [];
  scoreDrafts();
  sayBusy(draftsStatus, `Rewording for ${reaction.value}…`);
  const body = { messages: chat.forModel, reaction: reaction.value, draft, num_replies: SUGGESTIONS };
  await rewording.run(
    async (signal) => {
      rewordings = await call("reply", body, signal);
      showDrafts();
      say(draftsStatus);
    },
    (error) => say(draftsStatus, error.message),
  );
}

function draftCard([text, forecast]) {
  const others = forecast?.filter(({ label }) => label !== reaction.value).slice(0, OTHER_REACTIONS);
  const item = {
    reply: text,
    reaction: reaction.value,
    probability: wantedChance(forecast),
    notice: forecast?.[0].notice,
    detail: others?.map(({ label, score }) => `${percent(score)} ${label}`).join(" · ") ?? "Not scored yet.",
  };
  const remove = button("Remove", () => {
    drafts.delete(text);
    showDrafts();
    draftBox.focus();
  });
  return replyCard(item, useButton(text), remove);
}

const wantedChance = (forecast) => forecast?.find(({ label }) => label === reaction.value)?.score;

function showDrafts() {
  const detail = "The model's wording. Check that it says what you meant.";
  const cards = [
    ...rewordings.map((item) => {
      const card = replyCard({ ...item, detail: !item.notice && detail }, useButton(item.reply));
      return [item.probability ?? 1, card];
    }),
    ...[...drafts]
      .filter(([text]) => !rewordings.some(({ reply }) => reply === text))
      .map((entry) => [wantedChance(entry[1]) ?? 0, draftCard(entry)]),
  ];
  byId("drafts").replaceChildren(...cards.sort(([a], [b]) => b - a).map(([, card]) => card));
}

function clearReplies() {
  suggesting.cancel();
  byId("replies").replaceChildren();
  say(repliesStatus);
}

function aimChanged() {
  clearReplies();
  rewording.cancel();
  rewordings = [];
  say(draftsStatus);
  showDrafts();
}

function conversationChanged() {
  const now = JSON.stringify([chat.forModel, chat.obstacle]);
  if (now === scoredFor) return;
  scoredFor = now;
  for (const text of drafts.keys()) drafts.set(text, null);
  aimChanged();
  scoreDrafts();
  if (chat.endsWithMine) say(repliesStatus, chat.obstacle, takeBackButton());
}

if (!model.default_reaction) reaction.append(new Option("Choose…", ""));
reaction.append(...model.reactions.map((name) => new Option(name, name, false, name === model.default_reaction)));
reaction.onchange = aimChanged;
strength.min = Math.min(strength.min, model.strength ?? 1);
strength.max = Math.max(strength.max, model.strength ?? 1);
byId("strength-value").value = strength.value = model.strength ?? 1;
strength.oninput = () => {
  byId("strength-value").value = strength.value;
  clearReplies();
};
byId("guidance").hidden = model.strength === null;
byId("drafting").hidden = !model.can_predict;
byId("reword").hidden = !model.can_rewrite;
byId("example").onclick = () => chat.replace(EXAMPLE);
byId("suggest").onclick = suggest;
byId("score").onclick = score;
byId("reword").onclick = reword;
onEnter(draftBox, score);
