// The map: Mercator with north up, or a railway's kilometres from left to right. No tiles.

const map = (() => {
  const EARTH_M = 6378137;
  const RADIANS = Math.PI / 180;
  const PURPLE = "#8e24aa";
  const canvas = $("#map canvas");
  const pen = canvas.getContext("2d");
  const styles = getComputedStyle(document.documentElement);
  const colours = STATUSES.map((status) => styles.getPropertyValue(`--${status.replaceAll(" ", "-")}`));

  const onRail = data.items.filter((item) => item.rail?.kilometre != null);
  const located = data.items.filter((item) => item.position);
  const strip = onRail.length > located.length;
  const laneOf = (item) => [trackText(item.rail), item.camera].filter(Boolean).join(", ");
  const lanes = [...new Set(onRail.map(laneOf))].sort();

  // Longitudes count from the first one, so that the 180th meridian splits nothing.
  const origin = located[0]?.position.longitude_deg ?? data.paths[0]?.[0][0] ?? data.assets[0]?.[0];
  const project = ([longitude, latitude]) => [
    (((longitude - origin + 540) % 360) - 180) * RADIANS * EARTH_M,
    Math.asinh(Math.tan(Math.max(-89, Math.min(89, latitude)) * RADIANS)) * EARTH_M,
  ];
  for (const item of strip ? onRail : located) {
    item.xy = strip
      ? [item.rail.kilometre * 1000, lanes.indexOf(laneOf(item))]
      : project([item.position.longitude_deg, item.position.latitude_deg]);
  }
  const paths = strip ? [] : data.paths.map((line) => line.map(project));
  const assets = strip ? [] : data.assets.map((asset) => ({ xy: project(asset), name: asset[2], refly: asset[3] }));
  const blind = data.blind
    .map(({ line, kilometres }) => strip
      ? kilometres.filter((km) => km != null).map((km) => [km * 1000, lanes.length - 0.5])
      : line.map(project))
    .filter((line) => line.length);
  const points = [...data.items.filter((item) => item.xy).map((item) => item.xy), ...paths.flat(), ...blind.flat()];

  let centre = [0, 0];
  let scale = 1;
  let fitted = true;
  let width = 0;
  let height = 0;
  let pending = false;

  const screen = ([x, y]) => [
    width / 2 + (x - centre[0]) * scale,
    strip ? 22 + ((y + 0.5) * (height - 62)) / lanes.length : height / 2 - (y - centre[1]) * scale,
  ];
  const visible = ([x, y], margin = 0) => x > margin && y > margin && x < width - margin && y < height - margin;
  const pixelsPerMetre = () => (strip ? scale : scale * Math.cosh(centre[1] / EARTH_M));
  const roundLength = (most) => [5, 2, 1].map((n) => n * 10 ** Math.floor(Math.log10(most))).find((n) => n <= most);

  function bounds(listed) {
    return [0, 1].map((axis) => listed.reduce(
      ([low, high], point) => [Math.min(low, point[axis]), Math.max(high, point[axis])], [Infinity, -Infinity]));
  }

  // Takes in the assets just beyond the path too: they are the ones to re-fly.
  function fit() {
    const near = bounds(points).map(([low, high]) => [low - 600, high + 600]);
    const within = ({ xy }) => !points.length || near.every(([low, high], axis) => xy[axis] > low && xy[axis] < high);
    const [[left, right], [bottom, top]] = bounds([...points, ...assets.filter(within).map((asset) => asset.xy)]);
    centre = [(left + right) / 2, (bottom + top) / 2];
    const across = (width - 130) / Math.max(right - left, 40);
    scale = Math.max(strip ? across : Math.min(across, (height - 70) / Math.max(top - bottom, 40)), 1e-6);
  }

  function stroke(lines, colour, lineWidth, dash = []) {
    Object.assign(pen, { strokeStyle: colour, lineWidth, lineJoin: "round" });
    pen.setLineDash(dash);
    pen.beginPath();
    for (const line of lines) line.forEach((point, n) => (n ? pen.lineTo(...point) : pen.moveTo(...point)));
    pen.stroke();
    pen.setLineDash([]);
  }

  function disc([x, y], radius, fillStyle, strokeStyle, lineWidth = 1.5) {
    Object.assign(pen, { fillStyle, strokeStyle, lineWidth }).beginPath();
    pen.arc(x, y, radius, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }

  function text(words, x, y, textAlign = "left", fillStyle = "#39424e") {
    Object.assign(pen, { textAlign, fillStyle, strokeStyle: "#f7f9fb", lineWidth: 3 });
    pen.strokeText(words, x, y);
    pen.fillText(words, x, y);
  }

  // Shapes differ as well as colours, for print in grey and for colour-blind eyes.
  function marker(item, [x, y]) {
    const rank = STATUSES.indexOf(item.status);
    const hollow = !strip && item.position.method === "vehicle";
    const [inside, edge] = hollow ? ["#fff", colours[rank]] : [colours[rank], "#fff"];
    if (rank === 2) return disc([x, y], 4, inside, edge);
    if (rank === 3) return stroke([[[x - 4, y - 4], [x + 4, y + 4]], [[x - 4, y + 4], [x + 4, y - 4]]], colours[3], 2);
    const corners = rank ? [[0, -7], [7, 0], [0, 7], [-7, 0]] : [[0, -9], [8, 6], [-8, 6]];
    Object.assign(pen, { fillStyle: inside, strokeStyle: edge, lineWidth: hollow ? 2.5 : 1.5 }).beginPath();
    for (const [dx, dy] of corners) pen.lineTo(x + dx, y + dy);
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  function drawAssets() {
    for (const asset of assets) {
      const [x, y] = screen(asset.xy);
      Object.assign(pen, asset.refly ? { strokeStyle: PURPLE, lineWidth: 2 } : { strokeStyle: "#39424e", lineWidth: 1 });
      if (visible([x, y])) pen.strokeRect(x - 5, y - 5, 10, 10);
    }
  }

  function drawNames() {
    const taken = new Set();
    for (const asset of assets) {
      const [x, y] = screen(asset.xy);
      const [column, row] = [Math.round(x / 70), Math.round(y / 18)];
      const crowded = [-1, 0, 1].some((right) => [-1, 0, 1].some((down) => taken.has(`${column + right} ${row + down}`)));
      if (crowded || !visible([x, y])) continue;
      taken.add(`${column} ${row}`);
      text(asset.name.slice(0, 24), x + 16, y + 20, "left", asset.refly ? PURPLE : undefined);
    }
  }

  function drawScaleAndNorth() {
    const length = roundLength(120 / pixelsPerMetre());
    const [end, y] = [14 + length * pixelsPerMetre(), height - 12];
    stroke([[[14, y - 5], [14, y], [end, y], [end, y - 5]]], "#1b2430", 1.5);
    text(length < 1000 ? `${+length.toPrecision(1)} m` : `${length / 1000} km`, 20, y - 6);
    stroke([[[22, 52], [22, 28]], [[17, 36], [22, 27], [27, 36]]], "#1b2430", 1.5);
    text("N", 22, 21, "center");
  }

  function drawKilometres() {
    const step = Math.max(roundLength(200 / scale), 1);
    for (let at = Math.ceil((centre[0] - width / 2 / scale) / step) * step; screen([at, 0])[0] < width; at += step) {
      const [x] = screen([at, 0]);
      stroke([[[x, 0], [x, height - 26]]], "#e1e6ec", 1);
      text(`km ${(at / 1000).toFixed(3)}`, x, height - 10, "center");
    }
    lanes.forEach((name, lane) => {
      const [, y] = screen([0, lane]);
      stroke([[[0, y], [width, y]]], "#9fb0c3", 2);
      text(name, 8, y - 14);
    });
  }

  function draw() {
    pending = false;
    ({ clientWidth: width, clientHeight: height } = canvas);
    if (!width) return;
    const ratio = Math.max(devicePixelRatio, 2);
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    pen.scale(ratio, ratio);
    pen.font = "12px system-ui, sans-serif";
    if (fitted) fit();
    if (strip) drawKilometres();
    stroke(paths.map((line) => line.map(screen)), "#9fb0c3", 2);
    for (const [only] of paths.filter((line) => line.length === 1)) disc(screen(only), 2, "#9fb0c3", "#9fb0c3");
    stroke(blind.map((line) => line.map(screen)), PURPLE, 5, [5, 3]);
    for (const [start] of blind) disc(screen(start), 2, PURPLE, PURPLE);
    const chosen = !matchMedia("print").matches && state.item?.xy && screen(state.item.xy);
    if (chosen && !strip) {
      disc(chosen, Math.min(state.item.position.uncertainty_m * pixelsPerMetre(), 5000), "#0b5cad14", "#0b5cad55", 1);
    }
    drawAssets();
    // One marker for each spot, and the worst on top.
    const spots = new Map();
    for (const item of state.shown) {
      const at = item.xy && screen(item.xy);
      if (at && visible(at)) spots.set(`${item.status} ${at[0] >> 2} ${at[1] >> 2}`, [item, at]);
    }
    for (const status of [...STATUSES].reverse()) {
      for (const [item, at] of spots.values()) if (item.status === status) marker(item, at);
    }
    drawNames();
    if (chosen) disc(chosen, 13, "#0000", "#0b5cad", 2);
    if (!strip) drawScaleAndNorth();
  }

  function redraw() {
    if (!pending) requestAnimationFrame(draw);
    pending = true;
  }

  function zoom(factor, x = width / 2, y = height / 2) {
    const next = Math.min(Math.max(scale * factor, 1e-5), 200);
    const shift = 1 / scale - 1 / next;
    centre = [centre[0] + (x - width / 2) * shift, centre[1] - (y - height / 2) * shift];
    [scale, fitted] = [next, false];
    redraw();
  }

  // Clicking again at one spot goes through the strings that overlap there.
  function pick({ offsetX, offsetY }) {
    const gap = (item) => Math.hypot(screen(item.xy)[0] - offsetX, screen(item.xy)[1] - offsetY);
    const near = state.shown.filter((item) => item.xy && gap(item) < 12);
    if (near.length) select(near[(near.indexOf(state.item) + 1) % near.length], { open: true });
  }

  canvas.onpointerdown = (down) => {
    const start = centre;
    let dragged = false;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => {
      const [dx, dy] = [move.clientX - down.clientX, move.clientY - down.clientY];
      dragged ||= Math.hypot(dx, dy) > 4;
      if (dragged) [centre, fitted] = [[start[0] - dx / scale, start[1] + dy / scale], false];
      redraw();
    };
    canvas.onpointerup = canvas.onpointercancel = (up) => {
      canvas.onpointermove = null;
      if (!dragged && up.type === "pointerup") pick(up);
    };
  };
  canvas.ondblclick = (event) => zoom(2.5, event.offsetX, event.offsetY);
  canvas.addEventListener("wheel", (event) => {
    if (document.activeElement !== canvas && !event.ctrlKey) return;
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.25 : 0.8, event.offsetX, event.offsetY);
  }, { passive: false });
  for (const button of document.querySelectorAll("[data-zoom]")) {
    button.onclick = () => {
      fitted = !+button.dataset.zoom;
      fitted ? redraw() : zoom(+button.dataset.zoom);
    };
  }

  const key = (kind, words) => html("span", { class: `key ${kind}` }, words);
  const unplaced = data.items.filter((item) => !item.xy).length;
  const empty = !points.length && !assets.length;
  $("#map").classList.toggle("empty", empty);
  fill($("#map .legend"), {}, empty ? ["No map: the inspection has no positions."] : [
    STATUSES.map(statusMark),
    paths.length && key("path", "path"),
    blind.length && key("blind", "blind"),
    assets.length && key("asset", "asset"),
    assets.some((asset) => asset.refly) && key("refly", "re-fly"),
    !strip && located.some((item) => item.position.method === "vehicle") && key("hollow", "hollow: vehicle's position"),
    unplaced && html("span", {}, `${number(unplaced)} without a position`),
  ]);
  new ResizeObserver(redraw).observe(canvas);

  function reveal(item) {
    if (item?.xy && !fitted && !visible(screen(item.xy), 20)) centre = item.xy;
    redraw();
  }

  return { draw, redraw, reveal };
})();
