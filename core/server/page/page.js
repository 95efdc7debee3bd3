// Text from a model or a plugin only ever becomes a text node, so it cannot add markup to the page.
"use strict";

const byId = (id) => document.getElementById(id);
let models = [];
let messages = [];
let answering = null; // the AbortController of the answer under way

function add(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

async function call(path, options = {}) {
  const key = byId("key").value;
  const response = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  byId("login").hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const events = (pending + part.value).split("\n\n");
    pending = events.pop();
    for (const event of events) {
      if (event.startsWith("data: {")) yield JSON.parse(event.slice("data: ".length));
    }
  }
}

function showReason(parent, item) {
  if (item.status === "ok") return;
  add(parent, "p", "detail", `${item.reason}: ${item.message}`);
  if (item.remedy) add(parent, "p", "detail", item.remedy);
}

function showBackends(report) {
  byId("backends").replaceChildren();
  for (const plugin of report.plugins) {
    const box = add(byId("backends"), "div", "plugin");
    add(add(box, "h3", "", plugin.name), "span", `badge ${plugin.status}`, plugin.status);
    showReason(box, plugin);
    for (const device of plugin.devices) {
      const inUse = models.some((model) => model.device === device.id);
      add(add(box, "p", "", `${device.id} ${device.name}`), "span", `badge ${device.status}`, inUse ? "in use" : device.status);
      if (device.message !== plugin.message) showReason(box, device);
    }
  }
}

const chosenModel = () => models.find((model) => model.id === byId("model").value);

function showModel() {
  const model = chosenModel();
  const manner = model?.has_chat_template ? "" : ", continues text";
  byId("about").textContent = model ? `${model.device}, ${model.context_length} tokens${manner}` : "No model generates text";
  byId("send").disabled = !model;
}

function showAnswer(element, text) {
  element.replaceChildren();
  text.split(/^```.*\n?/m).forEach((part, index) => add(element, index % 2 ? "pre" : "span", "", part));
}

function speedsOf({ usage, timings }, wasCut) {
  const at = (speed) => (speed ? ` at ${speed.toFixed(speed < 100 ? 1 : 0)} tokens/s` : "");
  const cached = usage.prompt_tokens_details.cached_tokens;
  return (
    `${usage.prompt_tokens} prompt tokens${cached ? ` (${cached} cached)` : ""}${at(timings.prefill_tokens_per_second)}, ` +
    `${usage.completion_tokens} generated${at(timings.decode_tokens_per_second)}${wasCut ? ", cut at the limit" : ""}`
  );
}

function request(question) {
  const { id, has_chat_template: chats, context_length: context } = chosenModel();
  const input = chats ? { messages: [...messages, { role: "user", content: question }] } : { prompt: question };
  const body = { ...input, model: id, max_tokens: context, stream: true, stream_options: { include_usage: true } };
  const path = chats ? "v1/chat/completions" : "v1/completions";
  return call(path, { method: "POST", body: JSON.stringify(body), signal: answering.signal });
}

async function ask(question) {
  const turns = byId("turns");
  const history = messages;
  add(add(turns, "article", "turn user"), "div", "", question);
  const turn = add(turns, "article", "turn assistant");
  const details = Object.assign(add(turn, "details"), { hidden: true, open: true });
  add(details, "summary", "", "Reasoning");
  const reasoning = add(details, "div", "reasoning");
  const answer = add(turn, "div", "answer");
  turns.scrollTop = turns.scrollHeight;

  let text = "";
  let wasCut = false;
  answering = new AbortController();
  byId("send").textContent = "Stop";
  try {
    for await (const chunk of chunksOf(await request(question))) {
      if (chunk.error) throw new Error(chunk.error.message);
      const follows = turns.scrollHeight - turns.scrollTop - turns.clientHeight < 60;
      for (const choice of chunk.choices) {
        if (choice.delta?.reasoning_content) {
          details.hidden = false;
          reasoning.append(choice.delta.reasoning_content);
        }
        text += choice.delta?.content ?? choice.text ?? "";
        wasCut = choice.finish_reason === "length";
        showAnswer(answer, text);
      }
      if (chunk.usage) add(turn, "p", "speeds", speedsOf(chunk, wasCut));
      if (follows) turns.scrollTop = turns.scrollHeight;
    }
  } catch (error) {
    const stopped = answering.signal.aborted;
    add(turn, "p", stopped ? "speeds" : "error", stopped ? "Stopped" : error.message);
  }
  if (text) history.push({ role: "user", content: question }, { role: "assistant", content: text });
  answering = null;
  byId("send").textContent = "Send";
}

async function load() {
  try {
    models = (await (await call("v1/models")).json()).data;
    const able = models.filter((model) => model.task === "generate");
    byId("model").replaceChildren(...able.map((model) => new Option(model.id, model.id)));
    showModel();
    showBackends(await (await call("v1/backends")).json());
    byId("notice").textContent = models.find((model) => model.failure)?.failure ?? "";
  } catch (error) {
    byId("notice").textContent = error.message;
  }
  byId("notice").hidden = !byId("notice").textContent;
}

byId("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  const question = byId("question").value;
  if (answering) return answering.abort();
  if (!question.trim() || !chosenModel()) return;
  byId("question").value = "";
  ask(question);
});
byId("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!answering) byId("ask").requestSubmit();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  load();
});
byId("clear").addEventListener("click", () => {
  answering?.abort();
  messages = [];
  byId("turns").replaceChildren();
});
byId("model").addEventListener("change", showModel);
load();
