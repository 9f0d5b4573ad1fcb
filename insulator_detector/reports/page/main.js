// Start-up, the keyboard, and saving.

function save() {
  if (!unsaved.size) return;
  html("a", { href: URL.createObjectURL(verdictFile()), download: "verdicts.json" }).click();
  $("#import").showModal();
}

function refilter() {
  applyFilters();
  select(state.shown[0] ?? null);
}

function openLinked() {
  const item = data.items.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash)
    ?? itemOfView.get(location.hash.slice(1));
  if (item) select(item, { open: true });
}

const PAGE_KEYS = {
  j: () => step(1),
  k: () => step(-1),
  u: undo,
  s: save,
  b: () => document.body.classList.toggle("bare"),
  "/": () => $("#search").focus(),
  "?": () => $("#help").showModal(),
};
const ITEM_KEYS = {
  a: () => decide("accepted", { goOn: true }),
  r: () => decide("rejected", { goOn: true }),
  l: () => showSlide(state.slide + 1),
  h: () => showSlide(state.slide - 1),
  m: toggleFlagging,
  n: () => $("#note")?.focus(),
  z: () => document.body.classList.toggle("large"),
  escape: () => (state.flagging ? toggleFlagging() : document.body.classList.remove("open", "large")),
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  if (event.target.matches("input, textarea")) {
    if (event.key === "Escape" || (event.key === "Enter" && !event.shiftKey)) {
      event.preventDefault();
      event.target.blur();
    }
    return;
  }
  const key = event.key.toLowerCase();
  const action = PAGE_KEYS[key] ?? (state.item && ITEM_KEYS[key]);
  if (!action) return;
  event.preventDefault();
  // A held key must not judge findings that nobody saw.
  if (event.repeat && !"jk".includes(key)) return;
  action();
  if ("jkarmu".includes(key)) $("main").scrollIntoView({ block: "nearest" });
};

$("#save").onclick = save;
$("#print").onclick = () => print();
$("#help-button").onclick = PAGE_KEYS["?"];
$("#filters").oninput = refilter;
$("#back").onclick = () => select(state.shown[(state.page - 1) * PAGE_ROWS]);
$("#forward").onclick = () => select(state.shown[(state.page + 1) * PAGE_ROWS]);
for (const tile of $("#tiles").children) {
  tile.onclick = () => {
    $("#status").value = tile.ariaPressed === "true" ? "" : tile.dataset.status;
    refilter();
  };
}
for (const heading of document.querySelectorAll("[data-sort]")) {
  heading.onclick = () => {
    Object.assign(state, { reverse: state.sort === heading.dataset.sort && !state.reverse, sort: heading.dataset.sort });
    refilter();
  };
}

onhashchange = openLinked;
onstorage = ({ key }) => {
  const item = key && loadVerdict(key);
  if (!item) return;
  refresh(item);
  if (item === state.item) showDetail();
};
onbeforeunload = (event) => {
  if (storageFailed && unsaved.size) event.preventDefault();
};
onbeforeprint = () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
  preparePrint();
};
onafterprint = () => $("#printed").replaceChildren();
matchMedia("print").onchange = map.draw;

fill($("#class"), {}, [...new Set(Object.values(data.classes).flat())].map((name) => html("option", { value: name }, name)));
loadVerdicts();
data.items.forEach(assess);
showCounts();
applyFilters();
openLinked();
if (!state.item) select(state.shown[0] ?? null);
