const POLL_MILLISECONDS = 300;
const OUTCOMES = ["favor", "against", "none", "with spans", "without", "error"];

let file = null;
let upload = null;
let job = null;

function show(...ids) {
  for (const id of ["empty", "working", "finished"]) byId(id).hidden = !ids.includes(id);
}

function fill(id, values, first, chosen) {
  const options = values.map((value) => element("option", { value, selected: value === chosen }, value));
  byId(id).replaceChildren(...(first ? [element("option", { value: "" }, first)] : []), ...options);
}

/** Run a step with the form's button off, and show its failure. */
async function attempt(message, step) {
  if (byId("go").disabled) return;
  byId("go").disabled = true;
  complain("");
  byId("cards").replaceChildren();
  byId("state").textContent = message;
  byId("progress").removeAttribute("value");
  byId("cancel").hidden = true;
  show("working");
  try {
    await step();
  } catch (error) {
    show();
    complain(error.message);
    if (error.message.includes("--prefix")) byId("prefixing").hidden = false;
  }
  byId("go").disabled = false;
}

function choose(facts) {
  upload = facts;
  byId("chosen").hidden = !facts;
  byId("pasting").hidden = byId("drop").hidden = Boolean(facts);
  byId("reading").hidden = true;
  byId("file").value = "";
  if (!facts) return;
  byId("name").textContent = facts.name;
  byId("facts").textContent = [`${count(facts.rows)} rows.`, ...facts.notes].join(" ");
  fill("text-column", facts.columns, facts.text_column ? "" : "Choose…", facts.text_column);
}

const send = (chosen) =>
  attempt("Reading the file…", async () => {
    file = chosen;
    choose(null);
    const limit = Number(byId("form").dataset.uploadBytes);
    if (file.size > limit) {
      throw new Error(`The file has ${count(file.size)} bytes, and the limit is ${count(limit)}. Label it with the command line.`);
    }
    const query = new URLSearchParams({ name: file.name, sheet: byId("sheet").value, encoding: byId("encoding").value });
    byId("sheet").value = byId("encoding").value = "";
    const response = await call(`api/files?${query}`, file).catch((error) => {
      Object.assign(byId("reading"), { hidden: false, open: true });
      throw error;
    });
    choose({ name: file.name, ...(await response.json()) });
    show("empty");
    byId("targets").focus();
  });

async function showCards(path, body) {
  byId("cards").innerHTML = await (await call(path, body)).text(); // The server's template has escaped every text.
}

function summarise({ rows, counts, errors }) {
  byId("heading").textContent = `${count(rows)} rows labelled`;
  const line = (name, rest) => element("p", { className: "count" }, element("b", {}, element("bdi", {}, name)), ` ${rest}`);
  const outcomes = (some) => OUTCOMES.filter((one) => some[one]).map((one) => `${count(some[one])} ${one === "error" ? "failed" : one}`);
  byId("counts").replaceChildren(
    ...Object.entries(counts).slice(0, 20).map(([name, some]) => line(name, outcomes(some).join(" · "))),
    ...Object.entries(errors).slice(0, 5).map(([error, number]) => element("p", { className: "note" }, `${count(number)} failed: ${error}`)),
  );
}

// The job's id stands in the address, so that a reload finds the job again.
async function follow(id, columns) {
  job = id;
  history.replaceState({ columns }, "", `#${id}`);
  byId("cancel").hidden = false;
  for (;;) {
    const status = await call(`api/jobs/${id}`).then((response) => response.json(), (error) => (job ? Promise.reject(error) : null));
    if (!job) return show("empty");
    if (status.state === "failed") throw new Error(status.error);
    if (status.state === "done") {
      summarise(status);
      break;
    }
    byId("state").textContent = status.state === "waiting" ? "Waiting for another job…" : `Labelled ${count(status.done)} of ${count(status.rows)} rows`;
    if (status.done) Object.assign(byId("progress"), { max: status.rows, value: status.done });
    await new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
  }
  for (const part of ["result", "record"]) byId(part).href = `api/jobs/${id}/${part}`;
  for (const part of ["by", "time"]) fill(part, columns, "(none)");
  show("finished");
  byId("heading").focus();
  await showCards(`page/jobs/${id}`);
}

async function label() {
  const targets = byId("targets").value.split("\n").map((line) => line.trim()).filter(Boolean);
  const tasks = [...document.querySelectorAll("[name=task]:checked")].map((box) => box.value);
  if (!upload) {
    await showCards("page/text", { text: byId("text").value, targets, tasks });
    show();
    return byId("cards").scrollIntoView({ block: "nearest" });
  }
  const column = byId("text-column").value;
  const settings = { text_column: column || null, format: byId("format").value, prefix: byId("prefix").value };
  const { id } = await (await call("api/jobs", { file: upload.id, targets, tasks, ...settings })).json();
  await follow(id, upload.columns.filter((name) => name !== column));
}

byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  attempt("Labelling… A model's first use takes a few seconds more.", label);
});
byId("form").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("form").requestSubmit();
});
byId("file").addEventListener("change", ({ target }) => target.files.length && send(target.files[0]));
byId("reread").addEventListener("click", () => send(file));
byId("remove").addEventListener("click", () => {
  choose(null);
  byId("text").focus();
});
byId("cancel").addEventListener("click", () => {
  call(`api/jobs/${job}`, undefined, "DELETE").catch((error) => complain(error.message));
  job = null;
  history.replaceState(null, "", location.pathname);
});

for (const kind of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") send(event.dataTransfer.files[0]);
  });
}

byId("reporting").addEventListener("submit", async (event) => {
  event.preventDefault();
  const time = byId("time").value;
  const query = new URLSearchParams({ by: byId("by").value, time, date_order: time && byId("order").value });
  try {
    const report = await (await call(`api/jobs/${job}/report?${query}`)).blob();
    element("a", { href: URL.createObjectURL(report), download: "report.html" }).click();
    complain("");
  } catch (error) {
    complain(error.message);
    if (error.message.includes("--date-order")) byId("ordering").hidden = false;
  }
});

if (/^#[\w-]{20,}$/.test(location.hash)) {
  attempt("Finding the job…", () => follow(location.hash.slice(1), history.state?.columns ?? []));
}
