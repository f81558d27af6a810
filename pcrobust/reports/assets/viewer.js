"use strict";
// Which cloud is shown, and from where.
const [data, rowList, cloudList, canvas, zoomIn, zoomOut, resetButton] = [
  "examples", "row", "cloud", "view", "zoom-in", "zoom-out", "reset",
].map((id) => document.getElementById(id));
const examples = JSON.parse(data.textContent).filter(Boolean);
const FIRST_VIEW = { turn: 0.7, tilt: 0.35, zoom: 1 };
let view = FIRST_VIEW, chosen = 0, shown;

function decoded(text) {
  const bytes = new DataView(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  const at = (point, axis) => (bytes.getInt16(6 * point + 2 * axis, true) * data.dataset.reach) / 32767;
  return Array.from({ length: bytes.byteLength / 6 }, (_, point) => [at(point, 0), at(point, 1), at(point, 2)]);
}

const draw = () => drawClouds(canvas, view, shown);

// The lists and the picture are all set from one number, so they cannot disagree.
function show(index) {
  chosen = examples[index] ? Number(index) : 0;
  const example = examples[chosen];
  rowList.value = example.row;
  cloudList.replaceChildren(
    ...examples.flatMap(({ row, id, label, prediction }, n) =>
      row === example.row ? [new Option(`${id}: ${label} to ${prediction}`, n, false, n === chosen)] : [],
    ),
  );
  shown = { ...example, kept: decoded(example.kept), left: decoded(example.left), arrived: decoded(example.arrived) };
  shown.extent = Math.max(1, ...shown.arrived.map((point) => Math.hypot(...point)));
  shown.floor = Math.min(...[...shown.kept, ...shown.left].map((point) => point[1])) - 0.05;
  draw();
}

function choose(index) {
  show(index);
  history.replaceState(chosen, "");
}

function move(turn, tilt, zoom) {
  view = {
    turn: view.turn + turn,
    tilt: Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.tilt + tilt)),
    zoom: Math.max(0.3, Math.min(10, view.zoom * zoom)),
  };
  draw();
}

function reset() {
  view = FIRST_VIEW;
  draw();
}

const pointers = new Map();
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
};
canvas.onpointerup = canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
canvas.onpointermove = (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const other = [...pointers.values()].find((pointer) => pointer !== before);
  const gap = ({ clientX, clientY }) => Math.hypot(clientX - other.clientX, clientY - other.clientY) || 1;
  const perRadian = 150 * pointers.size;
  pointers.set(event.pointerId, event);
  move((event.clientX - before.clientX) / perRadian, (event.clientY - before.clientY) / perRadian, other ? gap(event) / gap(before) : 1);
};
// A plain wheel scrolls the page. A pinch on a trackpad arrives as a wheel with Ctrl.
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  move(0, 0, Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150));
};

zoomIn.onclick = () => move(0, 0, 1.25);
zoomOut.onclick = () => move(0, 0, 1 / 1.25);
resetButton.onclick = reset;
const KEYS = {
  ArrowLeft: () => move(-0.1, 0, 1), ArrowRight: () => move(0.1, 0, 1),
  ArrowUp: () => move(0, -0.1, 1), ArrowDown: () => move(0, 0.1, 1),
  "+": zoomIn.onclick, "=": zoomIn.onclick, "-": zoomOut.onclick, 0: reset,
};
canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};

rowList.onchange = () => choose(examples.findIndex((example) => example.row === rowList.value));
cloudList.onchange = () => choose(cloudList.value);
onresize = draw;
onpageshow = onpopstate = () => show(history.state ?? chosen);
rowList.replaceChildren(...[...new Set(examples.map((example) => example.row))].map((row) => new Option(row, row)));
show(history.state ?? 0);
