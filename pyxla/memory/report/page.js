// Draws the data that page.py embeds. Names are the user's text: they only ever enter the page as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const origins = new Map(report.origins.map(([origin, short, code]) => [origin, { short, code }]));
const PALETTE = ["#3f7fd9", "#f0993a", "#2fa47c", "#a26bd1", "#e0c341", "#45b8cf", "#e377a5", "#8fae4a"];
const [ARGUMENTS, OTHERS] = [0, PALETTE.length + 1]; // the bands below and above those with a colour of their own
const GUTTER = 72; // pixels left of the plots, for the axis
const HEADROOM = 8;
const FEWEST_POINTS = 4; // that zooming in leaves in view
const ROWS_AT_ONCE = 100;
const pointCount = report.points.length;

let space; // the memory space on show
let picked = 0;
let view = { first: 0, count: pointCount };
const opened = new Map(); // for each source line that the reader has opened or closed, which

// The data

function unpack(packed) {
  const arrays = packed.arrays.map((row) => {
    const [name, shape, kind, origin, operation] = row.slice(0, 5).map((number) => report.texts[number]);
    const [bytes, padding, first, last, address] = row.slice(5);
    return { name, shape, kind, origin, operation, bytes, padding, first, last, address };
  });
  arrays.sort((a, b) => b.bytes - a.bytes);
  assignBands(arrays, packed.peak_point);
  const bands = Array.from({ length: OTHERS + 1 }, () => new Float64Array(pointCount + 1));
  for (const { band, bytes, first, last } of arrays) {
    bands[band][first] += bytes;
    bands[band][last + 1] -= bytes;
  }
  const live = new Float64Array(pointCount);
  for (const band of bands) {
    for (let point = 0; point < pointCount; point++) {
      if (point) band[point] += band[point - 1]; // from changes to totals
      live[point] += band[point];
    }
  }
  return { ...packed, arrays, bands, live };
}

/** The source lines that weigh most, at the peak and over time, each get a band of the charts. */
function assignBands(arrays, peak) {
  const weights = new Map();
  for (const array of arrays) {
    if (array.kind === "argument") continue;
    const share = isAlive(array, peak) + (array.last - array.first + 1) / pointCount;
    weights.set(array.origin, (weights.get(array.origin) ?? 0) + array.bytes * share);
  }
  const heaviest = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a)).slice(0, PALETTE.length);
  for (const array of arrays) {
    array.band = array.kind === "argument" ? ARGUMENTS : heaviest.indexOf(array.origin) + 1 || OTHERS;
  }
}

const liveAt = (point) => space.live[point];
const isAlive = (array, point) => array.first <= point && point <= array.last;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const bandColours = () => [themed("argument"), ...PALETTE, themed("others")];

/** As the text report spells it, which rounds a tie to the even digit. */
function spellBytes(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.max(units.findLastIndex((_, each) => bytes >= 1024 ** each), 0);
  const size = bytes / 1024 ** power;
  const tiesDown = (size * 8) % 4 === 1; // x.125 and x.625; toFixed rounds every tie up
  return `${(tiesDown ? size - 0.005 : size).toFixed(power ? 2 : 0)} ${units[power]}`;
}

function spellPoint(point) {
  const [name, opcode, computation, source] = report.points[point].map((number) => report.texts[number]);
  return point ? `%${name} (${opcode}) in %${computation}${source && `, ${source.replace(/.*\//, "")}`}` : "the start";
}

// The charts

const plotWidth = () => byId("live").clientWidth - GUTTER;
const xOf = (point, width) => GUTTER + ((point - view.first) / view.count) * width;

function pointAt(x) {
  const offset = Math.floor(((x - GUTTER) / plotWidth()) * view.count);
  return view.first + Math.max(0, Math.min(offset, view.count - 1));
}

/** The point that a column of pixels shows. Where many share it, that is the highest, so that no spike is lost. */
function pointInColumn(column, width = plotWidth()) {
  const [first, end] = [column, column + 1].map((edge) => view.first + Math.floor((edge / width) * view.count));
  let highest = first;
  for (let point = first + 1; point < end; point++) if (liveAt(point) > liveAt(highest)) highest = point;
  return highest;
}

const pointDrawnAt = (x) => pointInColumn(Math.max(0, Math.min(Math.floor(x - GUTTER), plotWidth() - 1)));

/** Clears a canvas and draws its axis. Gives its context, and the y of a number of bytes. */
function startChart(canvas, top) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textAlign = "right";
  const y = (bytes) => height - (bytes / Math.max(top, 1)) * (height - HEADROOM);
  for (const bytes of [0, top / 2, top]) {
    context.fillStyle = themed("rule");
    context.fillRect(GUTTER, y(bytes) - 1, width, 1);
    context.fillStyle = themed("quiet");
    context.fillText(spellBytes(bytes), GUTTER - 6, Math.min(y(bytes) + 4, height - 1));
  }
  context.rect(GUTTER, 0, width, height);
  context.clip();
  return [context, y];
}

function drawLiveBytes() {
  const [context, y] = startChart(byId("live"), space.peak_bytes);
  const colours = bandColours();
  const width = plotWidth();
  for (let column = 0; column < width; column++) {
    const highest = pointInColumn(column, width);
    let below = 0;
    space.bands.forEach((band, index) => {
      const above = below + band[highest];
      context.fillStyle = colours[index];
      context.fillRect(GUTTER + column, y(above), 1, y(below) - y(above));
      below = above;
    });
  }
}

function drawMap() {
  const [context, y] = startChart(byId("map"), space.map_bytes);
  const colours = bandColours();
  const width = plotWidth();
  for (const array of space.arrays) {
    if (array.address < 0 || array.last < view.first || array.first >= view.first + view.count) continue;
    const [left, top] = [xOf(array.first, width), y(array.address + array.bytes)];
    const sides = [xOf(array.last + 1, width) - left, y(array.address) - top];
    context.fillStyle = colours[array.band];
    context.fillRect(left, top, ...sides.map((side) => (side > 3 ? side - 0.7 : Math.max(side, 0.3))));
  }
  if (space.map_bytes > space.temp_bytes) {
    const edge = y(space.temp_bytes);
    context.fillStyle = themed("ink");
    for (let x = GUTTER; x < GUTTER + width; x += 8) context.fillRect(x, edge, 4, 1);
    context.fillText("above the line: results, lent to temporaries while idle", GUTTER + width - 4, edge + 13);
  }
}

function placeCursors(left, width = 0) {
  for (const cursor of document.querySelectorAll(".cursor")) {
    cursor.hidden = left < GUTTER || left > GUTTER + plotWidth();
    cursor.classList.toggle("dragging", width > 0);
    Object.assign(cursor.style, { left: `${left}px`, width: `${width}px` });
  }
}

function showView(first, count) {
  view = { first: Math.max(0, Math.min(first, pointCount - count)), count };
  if (count === pointCount && document.activeElement === byId("whole")) byId("closer").focus();
  byId("whole").hidden = count === pointCount;
  // A button that is really disabled would lose the keyboard's focus.
  byId("further").ariaDisabled = count === pointCount;
  byId("closer").ariaDisabled = count <= FEWEST_POINTS;
  drawLiveBytes();
  drawMap();
  placeCursors(xOf(picked + 0.5, plotWidth()));
}

function showAround(point, wanted) {
  const count = Math.min(Math.max(Math.round(wanted), FEWEST_POINTS), pointCount);
  showView(Math.round(point - (count - 1) / 2), count);
}

const isInView = (point) => view.first <= point && point < view.first + view.count;
const zoom = (factor) => showAround(isInView(picked) ? picked : view.first + view.count / 2, view.count / factor);

// The tables

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function tableRow(tag, cells, className = "") {
  return element("tr", className, ...cells.map((cell) => element(tag, "", cell)));
}

/** Appends the first items, and a button for the next ones: tens of thousands of rows would stall the page. */
function appendSome(parent, items, render) {
  parent.append(...items.slice(0, ROWS_AT_ONCE).map(render));
  if (items.length <= ROWS_AT_ONCE) return;
  const more = element("button", "", `${items.length - ROWS_AT_ONCE} more`);
  more.onclick = () => {
    more.remove();
    appendSome(parent, items.slice(ROWS_AT_ONCE), render);
  };
  parent.append(more);
}

function arrayTable(arrays) {
  const table = element("table", "", tableRow("th", ["bytes", "padding", "shape", "kind", "name", "operation"]));
  appendSome(table, arrays, ({ bytes, padding, shape, kind, name, operation }) =>
    tableRow("td", [spellBytes(bytes), padding ? spellBytes(padding) : "", shape, kind, name, operation]));
  return table;
}

function sourceLine({ origin, bytes, arrays }, index) {
  const share = element("span", "share");
  const percent = `${(100 * bytes) / liveAt(picked)}%`;
  const filled = `max(4px, ${percent})`;
  const colour = bandColours()[arrays[0].band];
  share.style.background = `linear-gradient(to right, ${colour} ${filled}, var(--rule) ${filled})`;
  const { short, code } = origins.get(origin);
  const place = Object.assign(element("span", "place", short), { title: origin });
  const size = element("span", "size", spellBytes(bytes));
  const count = element("span", "count quiet", counted(arrays.length, "array"));
  const summary = element("summary", "", size, share, count, place, element("code", "", code));
  const details = element("details", "", summary);
  const fill = () => details.querySelector("table") ?? details.append(arrayTable(arrays));
  details.ontoggle = fill;
  summary.onclick = () => void opened.set(origin, !details.open);
  details.open = opened.get(origin) ?? (index === 0 && arrays.length <= 10);
  if (details.open) fill();
  return details;
}

function pick(point) {
  picked = byId("point").value = point;
  if (!isInView(point)) showAround(point, view.count);
  placeCursors(xOf(point + 0.5, plotWidth()));
  const lines = new Map();
  for (const array of space.arrays) {
    if (!isAlive(array, point)) continue;
    if (!lines.has(array.origin)) lines.set(array.origin, { origin: array.origin, bytes: 0, arrays: [] });
    const line = lines.get(array.origin);
    line.bytes += array.bytes;
    line.arrays.push(array);
  }
  const peak = point === space.peak_point ? "Peak: " : "";
  byId("picked").textContent = `${peak}${spellBytes(liveAt(point))} alive at ${spellPoint(point)}`;
  byId("lines").replaceChildren();
  appendSome(byId("lines"), [...lines.values()].sort((a, b) => b.bytes - a.bytes), sourceLine);
}

function showSpace(index) {
  space = unpack(report.spaces[index]);
  const totals = [
    ["peak alive", space.peak_bytes, ""],
    ["arguments", space.argument_bytes, ""],
    ["results", space.output_bytes, space.alias_bytes ? `${spellBytes(space.alias_bytes)} in donated arguments` : ""],
    ["temporaries", space.temp_bytes, `lower bound ${spellBytes(space.temp_lower_bound_bytes)}`],
    ["total", space.total_bytes, space.scratch_bytes ? `with ${spellBytes(space.scratch_bytes)} of scratch` : ""],
    ...(space.constant_bytes ? [["constants", space.constant_bytes, "not counted"]] : []),
  ];
  byId("totals").replaceChildren(...totals.map(([name, bytes, note]) =>
    element("div", "", element("dt", "", name), element("dd", "", spellBytes(bytes)), element("dd", "quiet", note))));
  showView(0, pointCount);
  pick(space.peak_point);
}

function showDonations() {
  const details = byId("donations");
  const donations = [...report.donations].sort((a, b) => a.used - b.used);
  const used = donations.filter((each) => each.used).length;
  details.hidden = !donations.length;
  details.open = used < donations.length;
  details.querySelector("summary").textContent = `Donations: ${used} of ${donations.length} used`;
  appendSome(details.querySelector("table"), donations, ({ argument, bytes, used, reason }) =>
    tableRow("td", [argument, spellBytes(bytes), used ? "used" : "unused", reason], used ? "" : "unused"));
}

// The pointer and the keys

function describeSpot(canvas, { offsetX, offsetY }) {
  if (offsetX < GUTTER) return "";
  const point = canvas.id === "live" ? pointDrawnAt(offsetX) : pointAt(offsetX);
  if (canvas.id === "live") return `${spellBytes(liveAt(point))} at ${spellPoint(point)}`;
  const address = ((canvas.clientHeight - offsetY) / (canvas.clientHeight - HEADROOM)) * space.map_bytes;
  const holds = (array) => array.address >= 0 && array.address <= address && address < array.address + array.bytes;
  const array = space.arrays.find((each) => isAlive(each, point) && holds(each));
  const { short, code } = origins.get(array?.origin) ?? {};
  return array ? `${array.name} ${array.shape}, ${spellBytes(array.bytes)}\n${short} ${code}` : "";
}

function followPointer(canvas) {
  const tip = byId("tip");
  let pressedAt = null;
  const isDrag = (event) => pressedAt !== null && Math.abs(event.offsetX - pressedAt) > 4;
  canvas.onpointerdown = (event) => {
    if (event.button || event.offsetX < GUTTER) return;
    pressedAt = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (isDrag(event)) placeCursors(Math.min(pressedAt, event.offsetX), Math.abs(event.offsetX - pressedAt));
    tip.textContent = describeSpot(canvas, event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - 440))}px`;
    tip.style.top = `${event.clientY + 14}px`;
  };
  canvas.onpointerup = (event) => {
    if (pressedAt === null) return;
    const ends = [pointAt(pressedAt), pointAt(event.offsetX)];
    if (isDrag(event)) showAround((ends[0] + ends[1]) / 2, Math.abs(ends[1] - ends[0]) + 1);
    else pick(pointDrawnAt(event.offsetX));
    pressedAt = null;
  };
  canvas.onpointerleave = () => {
    tip.hidden = true;
    pressedAt = null;
  };
}

function followKeys(canvas) {
  const move = (by) => pick(Math.max(0, Math.min(picked + by * Math.ceil(view.count / 100), pointCount - 1)));
  const keys = { ArrowLeft: [move, -1], ArrowRight: [move, 1], "+": [zoom, 2], "=": [zoom, 2], "-": [zoom, 0.5] };
  canvas.onkeydown = (event) => {
    const [action, amount] = keys[event.key] ?? [];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(amount);
  };
}

document.title = byId("name").textContent = `Memory of ${report.name}`;
byId("plan").textContent = report.plan;
byId("notes").append(...report.notes.map((note) => element("p", "", note)));
byId("space").append(...report.spaces.map((each, index) => new Option(`Memory space ${each.memory_space}`, index)));
byId("space").hidden = report.spaces.length === 1;
byId("space").onchange = (event) => showSpace(event.target.value);
byId("point").max = pointCount - 1;
byId("point").oninput = (event) => pick(event.target.valueAsNumber);
byId("peak").onclick = () => pick(space.peak_point);
byId("closer").onclick = () => zoom(2);
byId("further").onclick = () => zoom(0.5);
byId("whole").onclick = () => showView(0, pointCount);
document.querySelectorAll("canvas").forEach(followPointer);
document.querySelectorAll("canvas").forEach(followKeys);
showSpace(0);
showDonations();
new ResizeObserver(() => showView(view.first, view.count)).observe(byId("live"));
matchMedia("(prefers-color-scheme: dark)").onchange = () => showView(view.first, view.count);
