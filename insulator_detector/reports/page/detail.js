// The selected string: its pictures, and the buttons that make verdicts.

const undoable = [];

// Every picture of an item. Those with a `defect` take a verdict.
function slidesOf(item) {
  const ofDefects = item.defects.flatMap((defect) => [
    ...defect.views.map((view) => ({ view, defect, title: defect.name })),
    ...(defect.before ? [{ view: defect.before, title: "previously" }] : []),
  ]);
  const gone = item.gone.map((each) => ({ view: each.views[0], title: "previously", gone: each }));
  const strings = item.strings.map((view) => ({ view, title: "string", isString: true }));
  return [...ofDefects, ...gone, ...strings, { view: leadView(item), title: "frame", isFrame: true }];
}

const pictureOf = (item, { view, isFrame }) => (isFrame ? contextPicture(view) : cropPicture(item, view));
const awaitsVerdict = ({ defect }) => defect && ["confirmed", "unconfirmed"].includes(stateOf(defect));

function select(item, { open = false } = {}) {
  Object.assign(state, { item, slide: item ? Math.max(slidesOf(item).findIndex(awaitsVerdict), 0) : 0, flagging: false });
  if (open) document.body.classList.add("open");
  // So that a reload, or a link to a colleague, comes back to this string.
  if (item && (open || location.hash)) history.replaceState(null, "", `#${encodeURIComponent(item.id)}`);
  showDetail();
  revealRow(item);
  map.reveal(item);
}

function step(by) {
  const next = state.shown[state.shown.indexOf(state.item) + by];
  if (next) select(next);
}

function showSlide(index, flagging = false) {
  const count = slidesOf(state.item).length;
  Object.assign(state, { slide: (index + count) % count, flagging });
  showDetail();
}

function refresh(item) {
  assess(item);
  rowOf(item)?.replaceWith(row(item));
  showCounts();
  map.redraw();
}

function record(ids, change) {
  const before = ids.map((id) => [id, Object.fromEntries(Object.keys(change).map((k) => [k, verdictOf(id)[k]]))]);
  undoable.push({ item: state.item, slide: state.slide, before });
  for (const id of ids) setVerdict(id, change);
  refresh(state.item);
  showDetail();
}

function undo() {
  const last = undoable.pop();
  if (!last) return;
  for (const [id, change] of last.before) setVerdict(id, change);
  refresh(last.item);
  select(last.item);
  showSlide(last.slide);
}

function decide(decision, { goOn = false } = {}) {
  const { defect } = slidesOf(state.item)[state.slide];
  if (!defect) return;
  record(defect.views.map((view) => view.id), { decision });
  if (!goOn) return;
  const next = slidesOf(state.item).findIndex(awaitsVerdict);
  next < 0 ? step(1) : showSlide(next);
}

function toggleFlagging() {
  const slides = slidesOf(state.item);
  const index = slides[state.slide].isString ? state.slide : slides.findIndex((slide) => slide.isString);
  if (index >= 0) showSlide(index, !state.flagging);
}

function flag(view, box_xyxy) {
  const missed = [...verdictOf(view.id).missed, { class_name: $("#missed-class").value, box_xyxy }];
  state.flagging = false;
  record([view.id], { missed });
}

function letDraw(canvas, view) {
  const [left, top, right, bottom] = view.cropBox;
  const pixel = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
    return [Math.round(Math.min(Math.max(x, left), right)), Math.round(Math.min(Math.max(y, top), bottom))];
  };
  canvas.onpointerdown = (down) => {
    const [x0, y0] = pixel(down);
    const boxTo = ([x, y]) => [Math.min(x0, x), Math.min(y0, y), Math.max(x0, x), Math.max(y0, y)];
    const outline = canvas.appendChild(svg("rect", { class: "missed" }));
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => fill(outline, area(boxTo(pixel(move))), []);
    canvas.onpointerup = (up) => {
      const box = boxTo(pixel(up));
      box[2] - box[0] >= 3 && box[3] - box[1] >= 3 ? flag(view, box) : outline.remove();
    };
  };
}

const button = (words, key, attributes) => html("button", attributes, words, key && html("kbd", { "aria-hidden": true }, key));

function judging(item, { view, defect, gone, isString, isFrame }) {
  if (state.flagging) {
    const classes = data.classes[view.id.slice(0, view.id.lastIndexOf("-"))];
    return [
      html("p", {}, "Drag a box around the ", html("select", { id: "missed-class", "aria-label": "Kind of defect" }, classes.map((name) => html("option", {}, name)))),
      button("Flag without a box", "", { onclick: () => flag(view, null) }),
      button("Cancel", "", { onclick: toggleFlagging }),
    ];
  }
  const flagButton = item.strings.length && button("Missed", "M", { title: "Flag a defect that the model missed", onclick: toggleFlagging });
  if (!defect) {
    let lines = [gone?.name ?? "previously", gone ? changeText(gone) : view.time];
    if (isString) lines = ["string", item.examined ? "examined" : "too small or blurred to examine"];
    if (isFrame) lines = ["frame", "the crop is outlined"];
    return [html("p", {}, twoLines(lines)), flagButton];
  }
  const now = stateOf(defect);
  const seen = `score ${view.score.toFixed(2)}, ${view.frames} ${view.frames === 1 ? "frame" : "frames"}`;
  const choice = (words, key, decision) => button(words, key, {
    class: decision, "aria-pressed": now === decision, onclick: () => decide(now === decision ? null : decision),
  });
  return [
    html("p", {}, twoLines([defect.name, [!defect.confirmed && "unconfirmed", seen, changeText(defect)].filter(Boolean).join(", ")])),
    choice("Accept", "A", "accepted"),
    choice("Reject", "R", "rejected"),
    flagButton,
  ];
}

function missedLines(item) {
  return item.strings.flatMap(({ id }) => verdictOf(id).missed.map((missed, index, all) => html(
    "p",
    { class: "flagged" },
    `Missed defect: ${missed.class_name}${missed.box_xyxy ? "" : ", no box"}`,
    button("Remove", "", { onclick: () => record([id], { missed: all.filter((_, n) => n !== index) }) }),
  )));
}

function showDetail() {
  const { item } = state;
  const detail = $("#detail");
  detail.replaceChildren();
  if (!item) return detail.append(html("p", { class: "nothing" }, "No string to show."));
  const slides = slidesOf(item);
  const slide = slides[state.slide];
  const crop = pictureOf(item, slide);
  if (state.flagging && slide.view.cropBox) letDraw(crop, slide.view);
  else crop.onclick = () => document.body.classList.toggle("large");
  const linkTo = (id) => html("a", { href: `#${encodeURIComponent(id)}` }, id);
  const tab = (each, index) => html(
    "button",
    { "aria-pressed": index === state.slide, "data-review": each.defect && stateOf(each.defect), onclick: () => showSlide(index) },
    pictureOf(item, each),
    html("span", {}, each.title),
  );
  const note = html("textarea", { id: "note", rows: 1, placeholder: "Note for the crew", "aria-label": "Note" }, verdictOf(item.id).note);
  note.oninput = () => {
    setVerdict(item.id, { note: note.value });
    refresh(item);
  };
  fill(detail, {}, [
    html(
      "div",
      { class: "heading" },
      html("h2", {}, priorityMark(item), placeLines(item)[0]),
      button("‹", "", { "aria-label": "Previous string", onclick: () => step(-1) }),
      button("›", "", { "aria-label": "Next string", onclick: () => step(1) }),
      button("Close", "", { class: "close", onclick: () => document.body.classList.remove("open", "large") }),
      html("p", {}, statusMark(item.status), item.rule?.action && html("span", {}, item.rule.action), idText(item)),
    ),
    html("div", { class: state.flagging ? "stage flagging" : "stage" }, crop),
    html("div", { class: "judging" }, judging(item, slide)),
    html("div", { class: "tabs" }, slides.map(tab)),
    missedLines(item),
    !item.earlier && note,
    facts(item, slide.view, linkTo),
  ]);
  $(".tabs").scrollLeft = $(".tabs [aria-pressed=true]").offsetLeft - $(".tabs").clientWidth / 2;
}
