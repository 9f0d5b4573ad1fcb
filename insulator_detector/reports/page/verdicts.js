// Verdicts: those in the store, those made here since, and what they make of each row.

const data = JSON.parse(document.getElementById("data").textContent);
const STATUSES = ["defect", "unconfirmed", "no defect detected", "not examined"];
const KEY = "insulator-verdict:";
const NO_VERDICT = { utc_ms: 0, decision: null, missed: [], note: "" };

const viewsOf = (item) => [...item.strings, ...item.defects.flatMap((defect) => defect.views)];
const itemOfView = new Map(data.items.flatMap((item) => viewsOf(item).map((v) => [v.id, item])));
const unsaved = new Map();
let storageFailed = false;

// One key for each verdict, so that two tabs and merged reports never overwrite each other's.
function loadVerdict(key) {
  const id = key.slice(KEY.length);
  if (!key.startsWith(KEY) || !itemOfView.has(id)) return null;
  const verdict = JSON.parse(localStorage.getItem(key));
  if (verdict?.utc_ms > (data.verdicts[id]?.utc_ms ?? 0)) {
    unsaved.set(id, verdict);
  } else {
    unsaved.delete(id);
    localStorage.removeItem(key);
  }
  return itemOfView.get(id);
}

function loadVerdicts() {
  try {
    Object.keys(localStorage).forEach(loadVerdict);
  } catch {
    storageFailed = true;
  }
}

const verdictOf = (id) => unsaved.get(id) ?? data.verdicts[id] ?? NO_VERDICT;

function setVerdict(id, change) {
  const { utc_ms, decision, missed, note } = verdictOf(id);
  // Later than the one it replaces, whatever this computer's clock says.
  const verdict = { decision, missed, note, ...change, utc_ms: Math.max(Date.now(), utc_ms + 1) };
  unsaved.set(id, verdict);
  try {
    localStorage.setItem(KEY + id, JSON.stringify(verdict));
  } catch {
    storageFailed = true;
  }
}

function verdictFile() {
  const file = { format: 1, synthetic: data.synthetic, verdicts: Object.fromEntries(unsaved) };
  return new Blob([JSON.stringify(file, null, 1)], { type: "application/json" });
}

// These two follow worklist.py, so that a row shows at once what the next report will say.
function stateOf(defect) {
  const decisions = defect.views.map((view) => verdictOf(view.id).decision);
  if (decisions.includes("accepted")) return "accepted";
  if (decisions.every((decision) => decision === "rejected")) return "rejected";
  return defect.confirmed ? "confirmed" : "unconfirmed";
}

function assess(item) {
  const named = (defects) => defects.map((defect) => defect.name);
  const having = (...states) => named(item.defects.filter((d) => states.includes(stateOf(d))));
  const missed = item.strings.flatMap((view) => verdictOf(view.id).missed);
  item.standing = [...having("accepted", "confirmed"), ...missed.map((each) => each.class_name)];
  item.doubtful = having("unconfirmed");
  const rank = item.standing.length ? 0 : item.doubtful.length ? 1 : item.examined ? 2 : 3;
  item.status = STATUSES[rank];

  const unseen = named(item.gone.filter((defect) => defect.change === "not re-inspected"));
  const known = named(item.defects.filter((defect) => defect.stoodBefore && stateOf(defect) === "unconfirmed"));
  const open = [...item.standing, ...unseen, ...known].map((name) => name.toLowerCase());
  item.rule = data.rules.find(
    (rule) => open.filter((name) => [name, "*"].includes(rule.defect)).length >= rule.at_least,
  );
  item.urgency = [item.gone.length ? Math.min(rank, 1) : rank, item.rule?.priority ?? 1e9];

  item.reviews = [
    having("confirmed", "unconfirmed").length && "to review",
    having("accepted").length && "accepted",
    having("rejected").length && "rejected",
    missed.length && "missed defect",
    viewsOf(item).some((view) => unsaved.has(view.id)) && "unsaved",
  ].filter(Boolean);
  item.note = viewsOf(item).map((view) => verdictOf(view.id).note).filter(Boolean).join(" / ");
}
