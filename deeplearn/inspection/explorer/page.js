// Drawing the maps, and following the mouse and the keys. Every name reaches the page through textContent.

const MAX_GRID_ROWS = 12, MAX_CELLS = 400, GAP = 4;
const byId = (id) => document.getElementById(id);
const network = JSON.parse(byId("data").textContent);
const decoded = (text) => new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const layers = network.layers;
const state = { sample: 0, layer: Math.min(1, layers.length - 1) };

function add(parent, tag, text = "", properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text }, properties));
}

function valuesOf(layer, sample = state.sample) {
  const size = layer.shape[0] * layer.shape[1] * layer.shape[2];
  return layer.values.subarray(sample * size, (sample + 1) * size);
}

function valueAt(layer, i, j, c) {
  const [H, W, C] = layer.shape;
  return i < 0 || j < 0 || i >= H || j >= W ? undefined : valuesOf(layer)[(i * W + j) * C + c];
}

const largestOf = (values) => values.reduce((a, b) => (Number.isFinite(b) ? Math.max(a, Math.abs(b)) : a), 0) || 1;

function colour(share) {
  const end = share < 0 ? [11, 111, 184] : [198, 40, 40];
  return `rgb(${end.map((part) => Math.round(247 + Math.min(1, Math.abs(share) || 0) * (part - 247)))})`;
}

function drawPicture(canvas, sample, zoom) {
  const [H, W, C] = layers[0].shape, values = valuesOf(layers[0], sample);
  const low = values.reduce((a, b) => Math.min(a, b)), spread = values.reduce((a, b) => Math.max(a, b)) - low || 1;
  const pen = Object.assign(canvas, { width: W * zoom, height: H * zoom }).getContext("2d");
  for (const pixel of range(H * W)) {
    pen.fillStyle = `rgb(${range(3).map((c) => (255 * (values[pixel * C + (C === 3 ? c : 0)] - low)) / spread)})`;
    pen.fillRect((pixel % W) * zoom, Math.floor(pixel / W) * zoom, zoom, zoom);
  }
  return pen;
}

// A layer's maps lie side by side. A feature is a map of one pixel, or of one column with a row for each token.
function cornerOf({ shape: [H, W], zoom, across }, c) {
  return [GAP + (c % across) * (W * zoom + GAP), GAP + Math.floor(c / across) * (H * zoom + GAP)];
}

function drawLayer(layer) {
  const [, W, C] = layer.shape, values = valuesOf(layer), limit = largestOf(values), { zoom, canvas } = layer;
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#d5d9de";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  const corner = ([i, j, c]) => cornerOf(layer, c).map((start, axis) => start + (axis ? i : j) * zoom);
  values.forEach((value, at) => {
    pen.fillStyle = colour(value / limit);
    pen.fillRect(...corner([Math.floor(at / C / W), Math.floor(at / C) % W, at % C]), zoom, zoom);
  });
  if (layer === layers[state.layer]) {
    pen.lineWidth = 2;
    pen.strokeRect(...corner(layer.place).map((edge) => edge - 1), zoom + 2, zoom + 2);
  }
}

function showGrids(parent, grids) {
  const row = add(parent, "div", "", { className: "grids" });
  for (const [name, grid] of Object.entries(grids)) {
    const table = add(row, "table"), limit = 2 * largestOf(grid.flat());
    add(table, "caption", name);
    for (const values of grid.slice(0, Math.ceil(MAX_CELLS / grid[0].length))) {
      const line = add(table, "tr");
      for (const value of values) {
        const cell = add(line, "td", Math.abs(value) < 100 ? value.toFixed(2) : shown(value, 3), { title: shown(value) });
        cell.style.background = colour(value / limit);
      }
    }
  }
}

function showArithmetic(layer) {
  const panel = byId("arithmetic"), rule = RULES[layer.rule];
  panel.replaceChildren();
  if (!rule) {
    add(panel, "p", layer.sources.length ? `${layer.formula} For its arithmetic, use dl.explain.` : "An input.");
    return;
  }
  const x = (i, j, c, input = 0) => valueAt(layers[layer.sources[input]], i, j, c);
  const { grids = [], lines, result } = rule(layer, x, layer.place, layers[layer.sources[0]].shape);
  for (const line of lines) add(panel, "p", line, { className: "line" });
  add(panel, "p", `result = ${shown(result)}`, { className: "line", id: "result" });
  for (const row of grids.slice(0, MAX_GRID_ROWS)) showGrids(panel, row);
  if (grids.length > MAX_GRID_ROWS) add(panel, "p", `The sum also holds ${grids.length - MAX_GRID_ROWS} more maps.`);
}

function showField(layer) {
  const [H, W] = layers[0].shape, zoom = Math.ceil(280 / W), box = receptiveField(layers, state.layer, layer.place);
  byId("receptive").style.display = H * W > 1 ? "" : "none";
  const pen = Object.assign(drawPicture(byId("input"), state.sample, zoom), { strokeStyle: "#ff9d1e", lineWidth: 5 });
  const words = box ? `rows ${box[0]} to ${box[1]}, columns ${box[2]} to ${box[3]}` : "none of this input";
  byId("field").textContent = `Receptive field: ${words}`;
  if (box) pen.strokeRect(box[2] * zoom, box[0] * zoom, (box[3] - box[2] + 1) * zoom, (box[1] - box[0] + 1) * zoom);
}

function choose(index) {
  const before = layers[state.layer], layer = layers[(state.layer = index)], [i, j, c] = layer.place;
  const isScore = index === layers.length - 1 && network.classes.length === layer.shape[2];
  const unit = isScore ? `class ${network.classes[c]}` : `unit ${c}`;
  const inMap = layer.tokens ? `token ${i}, feature ${c}` : `map ${c}, row ${i}, column ${j}`;
  const place = layer.shape[0] * layer.shape[1] > 1 ? inMap : unit;
  byId("chosen").textContent = `${layer.name}, ${place} = ${shown(valueAt(layer, i, j, c))}`;
  new Set([before, layer]).forEach(drawLayer);
  showField(layer);
  showArithmetic(layer);
}

function moveTo(index, place) {
  layers[index].place = place.map((at, axis) => Math.max(0, Math.min(at, layers[index].shape[axis] - 1)));
  choose(index);
}

function clicked(index, event) {
  const layer = layers[index], { shape: [H, W], zoom, across, canvas } = layer, scale = canvas.width / canvas.clientWidth;
  const [x, y] = [event.offsetX * scale, event.offsetY * scale];
  const [column, row] = [(x - GAP) / (W * zoom + GAP), (y - GAP) / (H * zoom + GAP)].map((at) => Math.max(0, at | 0));
  const c = row * across + Math.min(column, across - 1), [left, top] = cornerOf(layer, c);
  moveTo(index, [Math.floor((y - top) / zoom), Math.floor((x - left) / zoom), c]);
}

function pressed(index, event) {
  const { shape: [H, W], place, across } = layers[index];
  const [down, right] = H * W > 1 ? [[1, 0, 0], [0, 1, 0]] : [[0, 0, across], [0, 0, 1]];
  const moves = { ArrowDown: [down, 1], ArrowUp: [down, -1], ArrowRight: [right, 1], ArrowLeft: [right, -1],
    PageDown: [[0, 0, 1], 1], PageUp: [[0, 0, 1], -1] };
  if (!(event.key in moves)) return;
  event.preventDefault();
  const [step, sign] = moves[event.key];
  moveTo(index, place.map((at, axis) => at + sign * step[axis]));
}

layers.forEach((layer, index) => {
  const [H, W, C] = layer.shape, room = Math.max(300, byId("layers").clientWidth);
  layer.values = decoded(layer.values);
  for (const key in layer.arrays) layer.arrays[key] = decoded(layer.arrays[key]);
  layer.place = [H >> 1, W >> 1, 0];
  layer.zoom = Math.max(1, Math.min(H * W > 1 ? 12 : 22, Math.floor((C > 16 && !layer.tokens ? 56 : 100) / Math.max(H, W))));
  layer.across = Math.max(1, Math.min(C, Math.floor((room - GAP) / (W * layer.zoom + GAP))));
  const size = layer.tokens ? `${H} tokens × ${C}` : H * W > 1 ? `${C} × ${H} × ${W}` : `${C} units`;
  const summary = network.flipped ? layer.summary.replace("unflipped", "kernels of") : layer.summary;
  add(add(byId("layers"), "h2", `${layer.name} `), "small", [...new Set([layer.type, summary, size])].filter(Boolean).join(" · "));
  const width = GAP + layer.across * (W * layer.zoom + GAP), height = cornerOf(layer, C - 1)[1] + H * layer.zoom + GAP;
  layer.canvas = add(byId("layers"), "canvas", "", { width, height, tabIndex: 0, role: "application", ariaLabel: layer.name });
  layer.canvas.addEventListener("focus", () => choose(index));
  layer.canvas.addEventListener("click", (event) => clicked(index, event));
  layer.canvas.addEventListener("keydown", (event) => pressed(index, event));
});

function showSample(sample) {
  state.sample = sample;
  layers.forEach(drawLayer);
  choose(state.layer);
}

network.samples.forEach(({ answer, truth }, sample) => {
  const label = add(byId("samples"), "label");
  const button = add(label, "input", "", { type: "radio", name: "sample", checked: sample === 0 });
  button.addEventListener("change", () => showSample(sample));
  if (layers[0].shape[0] * layers[0].shape[1] > 1) drawPicture(add(label, "canvas"), sample, 1);
  else add(label, "b", `row ${sample}`);
  add(label, "span", answer);
  if (truth !== null && truth !== answer) add(label, "span", `true: ${truth}`, { className: "wrong" });
});
showSample(0);
