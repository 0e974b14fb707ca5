const SIGNS = { favor: "▲", against: "▼", yes: "◆" };

let items = [];
let answers = new Map();
let place = 0;
const undoable = [];

const firstOpen = () => {
  const open = items.findIndex((item) => !answers.has(item.id));
  return open < 0 ? items.length : open;
};

// Keys act in the order pressed, each once the one before is on the disk. After a failure, those typed ahead are
// dropped: they were meant for rows that never came up.
let queue = Promise.resolve();
let failures = 0;
function act(action) {
  const before = failures;
  queue = queue.then(async () => {
    if (failures !== before) return;
    try {
      await action();
      complain("");
    } catch (error) {
      failures += 1;
      complain(`Not saved. ${error.message}`);
    }
    draw();
  });
}

async function load() {
  const state = await (await call("api/state")).json();
  items = state.items;
  answers = new Map(state.answers);
  undoable.splice(0, Infinity, ...state.answers.map(([id]) => [id, null]));
  place = firstOpen();
}

async function save(id, label) {
  await call("api/answers", { item: id, label });
  if (label === null) answers.delete(id);
  else answers.set(id, label);
}

async function give(label) {
  const item = items[place];
  if (!item || !label) return;
  const before = answers.get(item.id) ?? null;
  await save(item.id, label);
  undoable.push([item.id, before]);
  byId("saved").textContent = `✓ Row ${count(place + 1)} saved: ${label}`;
  place = firstOpen();
}

async function undo() {
  if (!undoable.length) return;
  const [id, label] = undoable.at(-1);
  await save(id, label);
  undoable.pop();
  place = items.findIndex((item) => item.id === id);
  byId("saved").textContent = `Row ${count(place + 1)} undone`;
}

// No one moves past a row without answering it, which keeps the labelled rows a random sample.
const move = (step) => (place = Math.max(0, Math.min(place + step, firstOpen())));
const labelAt = (number) => Object.keys(items[place]?.meanings ?? {})[number - 1];

function choice([label, meaning], at, chosen) {
  const name = element("b", { className: `badge ${label}` }, element("span", { ariaHidden: "true" }, SIGNS[label] ?? "○"), ` ${label}`);
  const parts = [element("kbd", {}, at + 1), name, element("span", { className: "note" }, meaning)];
  return element("button", { type: "button", ariaPressed: String(label === chosen), onclick: () => act(() => give(label)) }, ...parts);
}

function draw() {
  const item = items[place];
  Object.assign(byId("progress"), { max: items.length, value: answers.size });
  byId("place").textContent = item ? `Row ${count(place + 1)} of ${count(items.length)}` : `${count(answers.size)} rows`;
  byId("asking").hidden = !item;
  byId("finished").hidden = Boolean(item) || !items.length;
  byId("undo").disabled = !undoable.length;
  byId("back").disabled = place === 0;
  byId("forward").disabled = place >= firstOpen();
  Object.assign(byId("skip"), { disabled: !item, ariaPressed: String(answers.get(item?.id) === "skip") });
  if (!item) return;
  const focused = [...byId("choices").children].indexOf(document.activeElement);
  byId("question").textContent = item.question;
  Object.assign(byId("context"), { textContent: `In reply to: ${item.context}`, hidden: !item.context });
  Object.assign(byId("text"), { textContent: item.text, scrollTop: 0 });
  byId("choices").replaceChildren(...Object.entries(item.meanings).map((one, at) => choice(one, at, answers.get(item.id))));
  byId("choices").children[focused]?.focus();
}

const ACTIONS = { undo, back: () => move(-1), forward: () => move(1), skip: () => give("skip") };
const KEYS = { u: "undo", backspace: "undo", arrowleft: "back", arrowright: "forward", s: "skip" };

for (const [id, action] of Object.entries(ACTIONS)) byId(id).addEventListener("click", () => act(action));

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const name = KEYS[event.key.toLowerCase()];
  // The key's place counts too: on a French keyboard, the digits need Shift.
  const digit = /^[1-9]$/.test(event.key) ? event.key : /^Digit([1-9])$/.exec(event.code)?.[1];
  if (!name && !digit) return;
  event.preventDefault();
  act(name ? ACTIONS[name] : () => give(labelAt(Number(digit))));
});

byId("more").addEventListener("submit", (event) => {
  event.preventDefault();
  document.activeElement.blur();
  byId("saved").textContent = "Drawing rows…";
  act(async () => {
    const { added } = await (await call("api/rows", { rows: byId("rows").valueAsNumber })).json();
    await load();
    byId("saved").textContent = `✓ ${count(added)} rows added`;
  });
});

act(load);
