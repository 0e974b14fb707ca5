const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Send a file as it is and anything else as JSON. A failure throws the server's own message. */
async function call(path, body, method = body === undefined ? "GET" : "POST") {
  const whole = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
  const sent = body === undefined || body instanceof Blob ? body : JSON.stringify(body, whole);
  const response = await fetch(path, { method, body: sent }).catch(() => {
    throw new Error("The server does not answer. Start the command again, and open the address that it prints.");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => ({ error: `The server failed with status ${response.status}.` }));
  throw new Error(failure.error);
}

function complain(message) {
  byId("problem").textContent = message;
  byId("problem").hidden = !message;
  if (message) byId("problem").scrollIntoView({ block: "nearest" });
}

