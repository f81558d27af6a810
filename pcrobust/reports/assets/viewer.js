"use strict";
const [data, rowList, cloudList, canvas] = ["examples", "row", "cloud", "view"].map((id) => document.getElementById(id));
const examples = JSON.parse(data.textContent).filter(Boolean);
const view = { turn: 0.7, tilt: 0.35, zoom: 1 };
let shown;

function decoded(text) {
  const bytes = new DataView(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
  const at = (point, axis) => (bytes.getInt16(6 * point + 2 * axis, true) * data.dataset.reach) / 32767;
  return Array.from({ length: bytes.byteLength / 6 }, (_, point) => [at(point, 0), at(point, 1), at(point, 2)]);
}

function projected([x, y, z]) {
  const forward = z * Math.cos(view.turn) - x * Math.sin(view.turn);
  return {
    right: x * Math.cos(view.turn) + z * Math.sin(view.turn),
    up: y * Math.cos(view.tilt) - forward * Math.sin(view.tilt),
    near: y * Math.sin(view.tilt) + forward * Math.cos(view.tilt),
  };
}

function drawPanel(pen, side, title, marked, colour) {
  const half = canvas.width / 2, scale = (0.4 * canvas.height * view.zoom) / shown.extent;
  const dot = ({ right, up }, radius, fill) => {
    pen.fillStyle = fill;
    pen.beginPath();
    pen.arc((side + 0.5) * half + scale * right, 0.53 * canvas.height - scale * up, radius * devicePixelRatio, 0, 2 * Math.PI);
    pen.fill();
  };
  pen.save();
  pen.beginPath();
  pen.rect(side * half, 0, half, canvas.height);
  pen.clip();
  for (const point of shown.kept.map(projected).sort((a, b) => a.near - b.near)) {
    dot(point, 1.7, `hsl(213 9% ${56 - 26 * point.near}%)`);
  }
  for (const point of marked.map(projected)) dot(point, marked.length > 100 ? 2 : 4, colour);
  pen.fillStyle = "#1c2127";
  pen.font = `${15 * devicePixelRatio}px system-ui, sans-serif`;
  pen.textAlign = "center";
  pen.fillText(title, (side + 0.5) * half, 24 * devicePixelRatio, half - 10);
  pen.restore();
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.width / 2;
  const pen = canvas.getContext("2d");
  drawPanel(pen, 0, `Clean: ${shown.label}`, shown.left, "#0072b2");
  drawPanel(pen, 1, `${shown.change}: ${shown.prediction}`, shown.arrived, "#d5281b");
}

function showCloud() {
  const example = examples[cloudList.value];
  shown = { ...example, kept: decoded(example.kept), left: decoded(example.left), arrived: decoded(example.arrived) };
  shown.extent = Math.max(1, ...shown.arrived.map((point) => Math.hypot(...point)));
  draw();
}

function showRow() {
  const options = examples.flatMap((example, index) =>
    example.row === rowList.value ? [new Option(`${example.id}: ${example.label} to ${example.prediction}`, index)] : [],
  );
  cloudList.replaceChildren(...options);
  showCloud();
}

function move(turn, tilt, zoom) {
  view.turn += turn;
  view.tilt = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, view.tilt + tilt));
  view.zoom = Math.max(0.3, Math.min(10, view.zoom * zoom));
  draw();
}

const KEYS = {
  ArrowLeft: [-0.1, 0, 1], ArrowRight: [0.1, 0, 1], ArrowUp: [0, -0.1, 1], ArrowDown: [0, 0.1, 1],
  "+": [0, 0, 1.1], "-": [0, 0, 1 / 1.1],
};
let pointer;
canvas.onpointerdown = (event) => canvas.setPointerCapture((pointer = event).pointerId);
canvas.onpointermove = (event) => {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  move((event.clientX - pointer.clientX) / 150, (event.clientY - pointer.clientY) / 150, 1);
  pointer = event;
};
canvas.onwheel = (event) => {
  event.preventDefault();
  move(0, 0, Math.exp(-event.deltaY / 800));
};
canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  move(...KEYS[event.key]);
};
rowList.onchange = showRow;
cloudList.onchange = showCloud;
onresize = draw;
rowList.replaceChildren(...[...new Set(examples.map((example) => example.row))].map((row) => new Option(row, row)));
showRow();
