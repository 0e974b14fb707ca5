const STEP = 12;

function save(address, name) {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

async function saveTable(name) {
  const packed = atob(document.getElementById(`table-${name}`).content.textContent);
  const bytes = new Blob([Uint8Array.from(packed, (character) => character.charCodeAt(0))]);
  const unpacked = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  save(URL.createObjectURL(new Blob([unpacked], { type: "text/csv" })), `${name}.csv`);
}

for (const button of document.querySelectorAll("[data-table]")) {
  button.addEventListener("click", () => saveTable(button.dataset.table));
}
for (const button of document.querySelectorAll("[data-chart]")) {
  const figure = button.closest("figure");
  const address = figure.querySelector("source")?.srcset ?? figure.querySelector("img").src;
  button.addEventListener("click", () => save(address, "chart.svg"));
}

document.getElementById("copy").addEventListener("click", async ({ target }) => {
  const paragraph = document.getElementById("paragraph");
  getSelection().selectAllChildren(paragraph);
  await navigator.clipboard.writeText(paragraph.textContent);
  target.textContent = "Copied";
});

const search = document.getElementById("search");
if (search) {
  const filters = [...document.querySelectorAll("[data-filter]")];
  const more = document.getElementById("more");
  const cards = [...document.querySelectorAll(".example")].map((element) => ({
    element,
    words: [...element.querySelectorAll(".text, dd")].map((part) => part.textContent).join(" ").toLowerCase(),
  }));
  let limit = STEP;

  const show = () => {
    const wanted = search.value.toLowerCase().split(/\s+/);
    let found = 0;
    for (const { element, words } of cards) {
      const matches =
        wanted.every((word) => words.includes(word)) &&
        filters.every(({ value, dataset }) => !value || element.dataset[dataset.filter] === value);
      found += matches;
      element.hidden = !matches || found > limit;
    }
    more.hidden = found <= limit;
    document.getElementById("found").textContent = found
      ? `Showing ${Math.min(found, limit)} of ${found.toLocaleString("en")}`
      : "No example matches.";
  };

  for (const control of [search, ...filters]) {
    control.addEventListener("input", () => {
      limit = STEP;
      show();
    });
  }
  more.addEventListener("click", () => {
    limit += 4 * STEP;
    show();
  });
  show();
}
