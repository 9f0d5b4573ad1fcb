// The work list: filtering, sorting, one page of rows at a time, and the printed form.

const PAGE_ROWS = 50;
const MAX_PRINTED_CARDS = 300;
const MAX_PRINTED_ROWS = 3000;
const state = { shown: [], page: 0, sort: "urgency", reverse: false, item: null, slide: 0, flagging: false };
const naturally = new Intl.Collator("en", { numeric: true }).compare;
const needsWork = (item) => item.urgency[0] < 2;

const SORT_KEYS = {
  urgency: (item) => [...item.urgency, ...item.order],
  place: (item) => [item.rail ? trackText(item.rail) : "", item.rail?.kilometre ?? 0, placeLines(item)[0]],
  defects: (item) => [STATUSES.indexOf(item.status), -item.standing.length, counted(item.standing)],
  order: (item) => item.order,
  verdict: (item) => [item.reviews[0] ?? "z"],
};

function compareKeys(one, two) {
  const at = one.findIndex((value, index) => value !== two[index]);
  if (at < 0) return 0;
  return typeof one[at] === "string" ? naturally(one[at], two[at]) : one[at] - two[at];
}

// Only a change of filter or order calls this: a row must not jump away as it gets its verdict.
function applyFilters() {
  const [search, status, name, review, change] =
    ["#search", "#status", "#class", "#review", "#change"].map((id) => $(id).value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const passes = (item) => {
    const defects = [...item.defects, ...item.gone];
    if (status && (status === "work" ? !needsWork(item) : item.status !== status || item.earlier)) return false;
    if (name && !item.standing.includes(name) && !defects.some((each) => each.name === name)) return false;
    if (review && !item.reviews.includes(review)) return false;
    if (change && !defects.some((each) => each.change === change)) return false;
    if (!words.length) return true;
    const views = viewsOf(item).flatMap((view) => [view.id, view.source]);
    const text = [item.id, item.camera, item.note, ...placeLines(item), ...resultLines(item), ...views].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const keyed = data.items.filter(passes).map((item) => [SORT_KEYS[state.sort](item), item]);
  keyed.sort(([one], [two]) => compareKeys(one, two) * (state.reverse ? -1 : 1));
  state.shown = keyed.map(([, item]) => item);
  state.page = 0;
  for (const button of document.querySelectorAll("[data-sort]")) {
    const order = state.reverse ? "descending" : "ascending";
    button.parentElement.ariaSort = button.dataset.sort === state.sort ? order : null;
  }
  for (const tile of $("#tiles").children) tile.ariaPressed = tile.dataset.status === status;
  showRows();
}

function twoLines([first, second]) {
  return [html("b", {}, first), second && html("small", {}, second)];
}

function row(item) {
  return html(
    "tr",
    { "data-id": item.id, "aria-selected": item === state.item, onclick: () => select(item, { open: true }) },
    html("td", {}, priorityMark(item)),
    html("td", { class: "thumb" }, cropPicture(item, leadView(item))),
    html("td", {}, twoLines(placeLines(item))),
    html("td", {}, statusMark(item.status), resultLines(item).map((line) => line && html("small", {}, line))),
    html("td", { class: "optional id" }, item.id),
    html("td", {}, reviewMarks(item), item.note && html("small", { class: "note" }, item.note)),
  );
}

function showRows() {
  const start = state.page * PAGE_ROWS;
  const items = state.shown.slice(start, start + PAGE_ROWS);
  $("#list tbody").replaceChildren(...items.map(row));
  $("#list .scroll").scrollTop = 0;
  const filtered = state.shown.length < data.items.length ? `, filtered from ${number(data.items.length)}` : "";
  $("#count").textContent = items.length
    ? `${number(start + 1)} to ${number(start + items.length)} of ${number(state.shown.length)}${filtered}`
    : `No rows${filtered}`;
  $("#back").disabled = !state.page;
  $("#forward").disabled = start + PAGE_ROWS >= state.shown.length;
}

const rowOf = (item) => $("#list tbody").children[state.shown.indexOf(item) - state.page * PAGE_ROWS];

// Scrolls the list alone, never the page.
function revealRow(item) {
  const page = Math.floor(state.shown.indexOf(item) / PAGE_ROWS);
  if (page >= 0 && page !== state.page) {
    state.page = page;
    showRows();
  }
  for (const each of $("#list tbody").children) each.ariaSelected = each.dataset.id === item?.id;
  const [shown, scroll] = [rowOf(item), $("#list .scroll")];
  if (!shown) return;
  const lowest = shown.offsetTop + shown.offsetHeight - scroll.clientHeight;
  scroll.scrollTop = Math.min(Math.max(scroll.scrollTop, lowest), shown.offsetTop - $("thead").offsetHeight);
}

function showCounts() {
  for (const tile of $("#tiles").children) {
    const count = data.items.filter((item) => !item.earlier && item.status === tile.dataset.status).length;
    tile.firstElementChild.textContent = number(count);
  }
  const kept = storageFailed ? ", lost on reload" : "";
  $("#save").disabled = !unsaved.size;
  $("#save").textContent = unsaved.size ? `Save verdicts (${number(unsaved.size)} unsaved${kept})` : "No unsaved verdicts";
}

function printedCard(item) {
  const view = leadView(item);
  const standing = [...item.defects.filter((each) => stateOf(each) !== "rejected"), ...item.gone];
  const views = [...standing.slice(0, 3).map((defect) => defect.views[0]), ...item.strings.slice(0, 1)];
  return html(
    "article",
    {},
    html("h3", {}, priorityMark(item), placeLines(item)[0], statusMark(item.status), idText(item)),
    html("div", { class: "pictures" }, views.map((each) => cropPicture(item, each)), contextPicture(view)),
    html("p", {}, html("b", {}, [...resultLines(item), item.rule?.action].filter(Boolean).join(" · ")), " ", reviewMarks(item)),
    facts(item, view, (id) => id),
    html("p", { class: "written" }, `Note: ${item.note}`),
  );
}

const idText = (item) => html("span", { class: "id" }, item.id, item.synthetic && " (synthetic)");

// What the filters show: a card with pictures for each row that needs work, and a line for the rest.
function preparePrint() {
  const cards = new Set(state.shown.filter(needsWork).slice(0, MAX_PRINTED_CARDS));
  const rest = state.shown.filter((item) => !cards.has(item));
  const line = (item) => [
    item.id, placeLines(item).filter(Boolean).join(", "), item.rule ? `P${item.rule.priority}` : "",
    [item.status, ...resultLines(item)].filter(Boolean).join(", "), item.note,
  ];
  const cells = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  const filters = [...document.querySelectorAll("#filters :is(input, select)")].map((each) => each.value).filter(Boolean);
  const scope = filters.length ? `: ${number(state.shown.length)} of ${number(data.items.length)} rows, filtered by ${filters.join(", ")}` : "";
  $("#printed").replaceChildren();
  fill($("#printed"), {}, [
    html("h2", {}, `Work list${scope}`),
    [...cards].map(printedCard),
    rest.length && html(
      "table",
      {},
      html("thead", {}, cells("th", ["String", "Place", "Priority", "Result", "Note"])),
      html("tbody", {}, rest.slice(0, MAX_PRINTED_ROWS).map((item) => cells("td", line(item)))),
    ),
    rest.length > MAX_PRINTED_ROWS && html("p", {}, `${number(rest.length - MAX_PRINTED_ROWS)} more rows are not printed. Filter the list, or use findings.csv.`),
  ]);
}
