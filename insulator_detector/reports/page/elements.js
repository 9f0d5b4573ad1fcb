// The pieces that the list, the detail and the printed pages share. Text is never parsed as HTML.

const $ = (selector) => document.querySelector(selector);
const PICTURES = [...$("#pictures").children];
const number = (value) => value.toLocaleString("en");

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(2).filter(Boolean));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const area = ([x1, y1, x2, y2]) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1 });

// A picture that covers `extent`, with boxes in the same pixels of the camera's frame.
function picture(index, extent, boxes, label) {
  const jpeg = PICTURES[index]?.textContent;
  if (!jpeg) return html("span", { class: "no-picture" }, "No picture in this page");
  const inside = boxes
    .map(([kind, box]) => [kind, area(box.map((edge, n) => Math[n < 2 ? "max" : "min"](edge, extent[n])))])
    .filter(([, { width, height }]) => width > 0 && height > 0);
  return svg(
    "svg",
    { viewBox: Object.values(area(extent)).join(" "), role: "img", "aria-label": label },
    svg("image", { ...area(extent), preserveAspectRatio: "none", href: `data:image/jpeg;base64,${jpeg}` }),
    inside.map(([kind, box]) => svg("rect", { class: kind, ...box })),
  );
}

// The crop of a view, with every defect of the item that was boxed in the same frame.
function cropPicture(item, view) {
  const sameFrame = (other) => other === view || (other.context != null && other.context === view.context);
  const isString = item.strings.includes(view);
  const boxes = isString ? [["string", view.box]] : [];
  for (const defect of item.defects) {
    for (const each of defect.views.filter(sameFrame)) {
      const rejected = stateOf(defect) === "rejected" ? " rejected" : "";
      boxes.push([`defect${rejected}${each === view || isString ? "" : " aside"}`, each.box]);
    }
  }
  if (!viewsOf(item).includes(view)) boxes.push(["defect", view.box]);
  for (const each of item.strings.filter(sameFrame)) {
    for (const missed of verdictOf(each.id).missed) boxes.push(["missed", missed.box_xyxy]);
  }
  return picture(view.crop, view.cropBox, boxes.filter(([, box]) => box), `Crop of ${view.id}`);
}

function contextPicture(view) {
  return picture(view.context, [0, 0, ...(view.frame ?? [])], [["crop", view.cropBox]], "The whole frame");
}

function leadView(item) {
  const defects = [...item.defects.filter((each) => stateOf(each) !== "rejected"), ...item.gone];
  return defects[0]?.views[0] ?? viewsOf(item)[0];
}

const statusMark = (status) => html("span", { class: "status", "data-status": status }, status);

function priorityMark(item) {
  const priority = item.rule?.priority;
  return priority && html("span", { class: "priority", "data-priority": priority }, `P${priority}`);
}

function counted(names) {
  return [...new Set(names)]
    .map((name) => [name, names.filter((other) => other === name).length])
    .map(([name, count]) => (count > 1 ? `${count} × ${name}` : name))
    .join(", ");
}

function changeText(defect) {
  return defect.change && defect.change + (defect.byPlace ? " (by place)" : "");
}

function resultLines(item) {
  const changes = [
    ...item.defects.filter((each) => each.change && stateOf(each) !== "rejected").map(changeText),
    ...item.gone.map((defect) => `${defect.name}: ${changeText(defect)}`),
  ];
  const doubts = counted(item.doubtful.map((name) => `${name}?`));
  return [[counted(item.standing), doubts].filter(Boolean).join(", "), counted(changes)];
}

const kilometreText = (rail) => (rail.kilometre == null ? "km unknown" : `km ${rail.kilometre.toFixed(3)}`);
const trackText = (rail) => [rail.line, rail.track && `track ${rail.track}`].filter(Boolean).join(", ");
const coordinates = (at) => `${at.latitude_deg.toFixed(6)}, ${at.longitude_deg.toFixed(6)}`;
const metres = (value) => `${value < 10 ? value.toFixed(1) : Math.round(value)}\u00a0m`;

// A heading and a smaller line that say where the item is.
function placeLines(item) {
  const { rail, position: at } = item;
  if (rail) {
    const post = rail.post != null && `post ${rail.post}`;
    const heading = [item.asset, kilometreText(rail)].filter(Boolean).join(", ");
    return [heading, [trackText(rail), post, item.camera !== "camera" && item.camera].filter(Boolean).join(", ")];
  }
  if (!at) return ["No position", viewsOf(item)[0]?.source];
  const doubt = `±${metres(at.uncertainty_m)}${at.method === "vehicle" ? ", vehicle's position" : ""}`;
  if (item.asset) return [item.asset, doubt];
  return [item.candidates.length ? `${item.candidates.join(" or ")}?` : coordinates(at), doubt];
}

function positionText({ position: at }) {
  if (!at) return "none";
  const height = at.altitude_m != null && `altitude ${Math.round(at.altitude_m)} m (${{
    amsl: "above sea level", ellipsoid: "above the ellipsoid", unknown: "datum unknown" }[at.datum]})`;
  const how = at.method === "vehicle"
    ? `This is where the vehicle was${at.reason ? ` (${at.reason})` : ""}. The string is`
    : `${at.method === "rangefinder" ? "By rangefinder" : "Triangulated"},`;
  return `${[coordinates(at), height].filter(Boolean).join(", ")}. ${how} within ${metres(at.uncertainty_m)}.`;
}

function facts(item, view, linkTo) {
  const { rail } = item;
  const doubt = rail?.uncertainty_m != null ? ` ±${metres(rail.uncertainty_m)}` : "";
  const rows = [
    ["Line", rail && trackText(rail)],
    ["Kilometre", rail && kilometreText(rail) + doubt],
    ["Post", rail?.post != null && `${rail.post}, counted from the start of the run`],
    ["Position", (item.position || !rail) && positionText(item)],
    ["Time", view.time],
    ["Camera", item.camera !== "camera" && item.camera],
    ["File", view.source],
    ["May also be", item.links.length && item.links.map((id) => [linkTo(id), " "])],
    ["Caution", item.earlier ? "From the previous inspection." : !item.strings.length && "No string was found around this defect."],
  ];
  const pairs = rows.filter(([, value]) => value);
  return html("dl", {}, pairs.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function reviewMarks(item) {
  return item.reviews.map((review) => html("span", { class: "review", "data-review": review }, review));
}
