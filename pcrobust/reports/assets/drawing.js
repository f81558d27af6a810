"use strict";
// Draws a clean and an attacked cloud. Perspective, haze and a shadow on the floor give them depth.
const EYE = 3.2; // its distance from the centre, in radii
const GREY = [44, 52, 62], BLUE = [0, 114, 178], RED = [213, 40, 27];

function projected([x, y, z], view, extent) {
  const forward = z * Math.cos(view.turn) - x * Math.sin(view.turn);
  const near = (y * Math.sin(view.tilt) + forward * Math.cos(view.tilt)) / extent;
  const size = EYE / (EYE - near);
  return {
    right: (size * (x * Math.cos(view.turn) + z * Math.sin(view.turn))) / extent,
    up: (size * (y * Math.cos(view.tilt) - forward * Math.sin(view.tilt))) / extent,
    near,
    size,
  };
}

function hazy(colour, near, strength) {
  const haze = strength * Math.max(0, Math.min(1, 0.5 - 0.7 * near));
  return `rgb(${colour.map((part) => part + (240 - part) * haze)})`;
}

function drawPanel(pen, [left, top, width, height], view, cloud, { title, marked, colour }) {
  const scale = 0.38 * Math.min(width, height) * view.zoom, grain = Math.sqrt(Math.min(width, height) / 500);
  const place = (point) => {
    const seen = projected(point, view, cloud.extent);
    return { ...seen, x: left + width / 2 + scale * seen.right, y: top + 0.52 * height - scale * seen.up };
  };
  const dot = ({ x, y, size }, radius, fill) => {
    pen.fillStyle = fill;
    pen.beginPath();
    pen.arc(x, y, radius * grain * size ** 1.5, 0, 2 * Math.PI);
    pen.fill();
  };
  pen.save();
  pen.beginPath();
  pen.rect(left, top, width, height);
  pen.clip();

  pen.beginPath();
  for (const step of [-0.8, -0.4, 0, 0.4, 0.8]) {
    for (const ends of [[[step, -0.8], [step, 0.8]], [[-0.8, step], [0.8, step]]]) {
      const [from, to] = ends.map(([x, z]) => place([x, cloud.floor, z]));
      pen.moveTo(from.x, from.y);
      pen.lineTo(to.x, to.y);
    }
  }
  pen.strokeStyle = "#dde1e6";
  pen.stroke();
  for (const [x, , z] of [...cloud.kept, ...marked]) dot(place([x, cloud.floor, z]), 2.2, "#1c21270d");

  const dots = [
    ...cloud.kept.map((point) => ({ ...place(point), radius: 1.9, colour: GREY, haze: 0.85 })),
    ...marked.map((point) => ({ ...place(point), radius: marked.length > 100 ? 2.2 : 4.5, colour, haze: 0.35 })),
  ];
  for (const each of dots.sort((a, b) => a.near - b.near)) dot(each, each.radius, hazy(each.colour, each.near, each.haze));

  pen.fillStyle = "#1c2127";
  pen.font = "15px system-ui, sans-serif";
  pen.textAlign = "center";
  pen.fillText(title, left + width / 2, top + 22, width - 10);
  pen.restore();
}

function drawClouds(canvas, view, cloud) {
  const width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const box = (side) => (width > height ? [(side * width) / 2, 0, width / 2, height] : [0, (side * height) / 2, width, height / 2]);
  const titles = [`Clean: ${cloud.label}`, `${cloud.change}: ${cloud.prediction}`];
  drawPanel(pen, box(0), view, cloud, { title: titles[0], marked: cloud.left, colour: BLUE });
  drawPanel(pen, box(1), view, cloud, { title: titles[1], marked: cloud.arrived, colour: RED });
  canvas.ariaLabel = `Cloud ${cloud.id}. ${titles.join(". ")}`;
}
