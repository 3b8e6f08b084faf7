// Draws the maps that reports/maps.py packs. Text from the data is only ever set as text.
// Shapes are painted on canvas tiles, because an element for each street would crawl in a big city.
(() => {
  const TILE_PX = 256, REACH_PX = 12, NAMES_FROM_ZOOM = 15, NAME_FONT = "11px system-ui, sans-serif";
  const RISING = ["#fed976", "#feb24c", "#fd8d3c", "#e31a1c", "#800026"];
  const EITHER_WAY = ["#2166ac", "#92c5de", "#d4d4d4", "#f4a582", "#b2182b"];
  const NONE = "#c9ced4", UNKNOWN = "#e4e4e4", ALL = "all types", LEAST = 0.05;
  const CRS = L.CRS.EPSG3857;

  const element = (tag, properties = {}, ...children) => {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  };
  const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
  const rounded = (value) => Number(value.toPrecision(2));
  const written = (value, view, digits = 2) =>
    view.kind === "distance" && value >= 1000
      ? `${rounded(value / 1000).toLocaleString("en")} km`
      : value.toLocaleString("en", { maximumFractionDigits: digits, signDisplay: "negative" }) +
        ({ distance: " m", share: "%" }[view.kind] ?? "");

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const data = await new Response(stream).json();
    for (const layer of data.layers) {
      let longitude = 0, latitude = 0, at = 0;
      // Points are in the pixels of zoom 0.
      layer.shapes = layer.sizes.map((size, row) => {
        const points = Array.from({ length: size }, () => {
          longitude += layer.steps[at++];
          latitude += layer.steps[at++];
          return CRS.latLngToPoint(L.latLng(latitude * data.step, longitude * data.step), 0);
        });
        return { row, points, box: L.bounds(points) };
      });
      layer.labels = {};
    }
    return data;
  }

  function valuesOf(view, type) {
    const columns = type === ALL ? view.values : [view.values[view.types.indexOf(type)]];
    return columns[0].map((first, row) =>
      first === null ? null : columns.reduce((sum, own) => sum + own[row], 0) / 10 ** view.digits);
  }

  // Classes from low to high, each with its upper end. The key gives the true extremes.
  function classesOf(values, view, sharedWith) {
    const known = Float64Array.from([...values, ...sharedWith].filter((v) => v !== null)).sort();
    const own = Float64Array.from(values.filter((v) => v !== null)).sort();
    const at = (sorted, share) => rounded(sorted[Math.floor(share * (sorted.length - 1))] ?? 0);
    let ends, colours = RISING;
    if (view.kind.endsWith("error")) {
      const sizes = known.map(Math.abs).filter((size) => size > LEAST).sort();
      const [small, large] = [at(sizes, 0.6) || 1, at(sizes, 0.93) || 1];
      [ends, colours] = [[-large, -small, small, large], EITHER_WAY];
    } else if (view.kind === "count") {
      const some = known.filter((value) => value > LEAST);
      [ends, colours] = [[LEAST, ...[0.5, 0.8, 0.94, 0.99].map((s) => at(some, s))], [NONE, ...RISING]];
    } else {
      ends = [0.2, 0.4, 0.6, 0.8].map((share) => at(known, share));
    }
    let low = own[0];
    return [...ends, Infinity].flatMap((end, number) => {
      if (!own.length || end < low || (number && end <= ends[number - 1]) || low > own.at(-1)) return [];
      const [from, to] = [low, Math.min(end, own.at(-1))].map((value) => written(value, view));
      const above = low > own[0] || (number && ends[number - 1] === low);
      if (above && low === own.at(-1)) return [];
      low = end;
      const text = above ? `over ${from}, up to ${to}` : from === to ? to : `${from} to ${to}`;
      return [{ end, colour: colours[number], text: end === LEAST && !view.digits ? "none" : text }];
    });
  }

  function trace(context, shape, dimensions, scale, radius) {
    const [{ x, y }] = shape.points;
    context.moveTo(x * scale + (dimensions ? 0 : radius) - context.left, y * scale - context.top);
    if (!dimensions) return context.arc(x * scale - context.left, y * scale - context.top, radius, 0, 7);
    for (const point of shape.points) context.lineTo(point.x * scale - context.left, point.y * scale - context.top);
  }

  // Longer streets are named first. A name is left out where it would cover one, or repeat nearby.
  function labelsOf(layer, zoom, context) {
    if (layer.labels[zoom]) return layer.labels[zoom];
    const scale = 2 ** zoom, taken = new Set(), widths = new Map();
    const length = (shape) => shape.points[0].distanceTo(shape.points.at(-1));
    layer.named ??= layer.shapes.filter((s) => layer.names[s.row]).sort((a, b) => length(b) - length(a));
    return (layer.labels[zoom] = layer.named.flatMap(({ row, points }) => {
      const name = layer.names[row], middle = points.length >> 1;
      const [a, b] = [points[middle - 1], points[middle]].map((point) => point.multiplyBy(scale));
      const x = (a.x + b.x) / 2, y = (a.y + b.y) / 2, angle = Math.atan((b.y - a.y) / (b.x - a.x)) || 0;
      const repeat = `${name} ${Math.floor(x / 420)} ${Math.floor(y / 420)}`;
      if (taken.has(repeat)) return [];
      if (!widths.has(name)) widths.set(name, context.measureText(name).width);
      const cells = [];
      for (let along = -widths.get(name) / 2 - 12; along <= widths.get(name) / 2 + 12; along += 8) {
        cells.push(Math.floor((x + along * Math.cos(angle)) / 26) * 1e7 + Math.floor((y + along * Math.sin(angle)) / 26));
      }
      if (cells.some((cell) => taken.has(cell))) return [];
      for (const cell of [repeat, ...cells]) taken.add(cell);
      return [{ name, x, y, angle }];
    }));
  }

  function paint(context, zoom, passes, streets) {
    const scale = 2 ** zoom, near = (margin) => L.bounds(
      [(context.left - margin) / scale, (context.top - margin) / scale],
      [(context.left + TILE_PX + margin) / scale, (context.top + TILE_PX + margin) / scale]);
    const { min, max } = near(REACH_PX), width = Math.min(6, Math.max(0.7, 2 ** ((zoom - 12.5) * 0.62)));
    context.lineCap = context.lineJoin = "round";
    for (const { shapes, colour, dimensions, weight } of passes) {
      context.beginPath();
      for (const shape of shapes) {
        const { box } = shape;
        if (box.max.x < min.x || box.min.x > max.x || box.max.y < min.y || box.min.y > max.y) continue;
        trace(context, shape, dimensions, scale, Math.max(3.5, 1.3 * width));
      }
      Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: width * weight });
      context.globalAlpha = dimensions === 2 ? 0.7 : 1;
      dimensions === 1 ? context.stroke() : context.fill();
    }
    if (!streets || zoom < NAMES_FROM_ZOOM) return;
    Object.assign(context, { font: NAME_FONT, textAlign: "center", textBaseline: "middle", globalAlpha: 1 });
    Object.assign(context, { lineWidth: 3, strokeStyle: "#fff", fillStyle: "#1d2530" });
    for (const { name, x, y, angle } of labelsOf(streets, zoom, context)) {
      if (Math.max(Math.abs(x - context.left - 128), Math.abs(y - context.top - 128)) > 300) continue;
      context.save();
      context.translate(x - context.left, y - context.top);
      context.rotate(angle);
      context.strokeText(name, 0, -width / 2 - 6);
      context.fillText(name, 0, -width / 2 - 6);
      context.restore();
    }
  }

  function nearest(layer, point, reach) {
    let found;
    for (const shape of layer.shapes) {
      const { box, points } = shape;
      if (point.x < box.min.x - reach || point.x > box.max.x + reach) continue;
      const gaps = layer.dimensions === 2
        ? [box.contains(point) ? 0 : Infinity]
        : points.map((end, n) => L.LineUtil.pointToSegmentDistance(point, points[n - 1] ?? end, end));
      if (Math.min(...gaps) <= reach) [found, reach] = [shape, Math.min(...gaps)];
    }
    return found;
  }

  function details(layer, row, photos) {
    const cell = (view, type) => {
      const kind = view.types.indexOf(type), value = view.values[kind]?.[row] ?? null;
      if (value === null) return "–";
      const range = view.ranges ? ` [${view.ranges.map((end) => end[kind][row]).join(", ")}]` : "";
      return written(value / 10 ** view.digits, view, view.digits) + range;
    };
    const line = (tag, first, cells) => element("tr", {},
      element(tag, { className: "text" }, first), ...cells.map((text) => element(tag, {}, text)));
    const types = [...new Set(layer.views.flatMap((view) => view.types))];
    const pictures = (layer.photos[row] ?? []).map((number) => element("figure", {},
      element("img", { src: photos[number][0], alt: "A photo from here" }),
      element("figcaption", {}, photos[number][1])));
    return [
      element("h4", {}, layer.names[row] || `An unnamed ${layer.noun}`),
      element("p", {}, layer.remarks?.[row] ?? ""),
      element("table", {}, line("th", "", layer.views.map((view) => view.column)),
        ...types.map((type) => line("td", type, layer.views.map((view) => cell(view, type))))),
      ...(pictures.length || !photos.length ? pictures : [element("p", {}, "The report holds no photo from here.")]),
    ];
  }

  async function show(root) {
    const data = await unpack(root.querySelector("script").textContent);
    const form = root.querySelector("form"), panel = root.querySelector(".details");
    const choices = data.layers.flatMap((layer) => layer.views.map((view) => ({ layer, view })));
    const streets = data.layers.find((layer) => layer.dimensions === 1);
    const latLng = (point) => CRS.pointToLatLng(point, 0);
    const boundsOf = (shapes) => L.latLngBounds(shapes.flatMap(({ box }) => [box.min, box.max]).map(latLng));
    const chosen = () => choices[form.view.selectedIndex];
    let passes = [];

    const map = L.map(root.querySelector(".canvas"), { maxZoom: 19, zoomSnap: 0.25, scrollWheelZoom: false });
    const tiles = new (L.GridLayer.extend({
      createTile({ x, y, z }) {
        const density = Math.min(2, Math.ceil(devicePixelRatio));
        const tile = element("canvas", { width: TILE_PX * density, height: TILE_PX * density });
        const context = Object.assign(tile.getContext("2d"), { left: x * TILE_PX, top: y * TILE_PX });
        context.scale(density, density);
        paint(context, z, passes, streets);
        return tile;
      },
    }))({ zIndex: 2, updateWhenZooming: false });
    const base = L.tileLayer("https://tile.openstreetmap.org/{z}/{x}/{y}.png", {
      maxZoom: 19, opacity: 0.55, zIndex: 1, attribution: "© OpenStreetMap contributors" });
    const marks = L.layerGroup().addTo(map), key = element("div", { className: "key" });
    Object.assign(L.control({ position: "bottomright" }), { onAdd: () => key }).addTo(map);
    L.control.scale().addTo(map);

    function recolour() {
      const { layer, view } = chosen(), types = [...view.types];
      if (["count", "error"].includes(view.kind) && types.length > 1) types.unshift(ALL);
      const type = types.includes(form.type.value) ? form.type.value : types[0];
      form.type.replaceChildren(...types.map((name) => new Option(name, name, false, name === type)));
      form.type.parentElement.hidden = types.length < 2;
      // Recorded and predicted shares have one scale, so that they can be compared.
      const alike = layer.views.filter((other) => other !== view && view.kind === "share" && other.kind === "share");
      const values = valuesOf(view, type), classes = classesOf(values, view, alike.flatMap((v) => valuesOf(v, type)));
      const unknown = { colour: UNKNOWN, text: "no figure" }, all = [unknown, ...classes];
      for (const each of all) Object.assign(each, { shapes: [], dimensions: layer.dimensions });
      for (const shape of layer.shapes) {
        const value = values[shape.row];
        (value === null ? unknown : classes.find(({ end }) => value <= end) ?? classes.at(-1)).shapes.push(shape);
      }
      // The rarest classes are the extreme ones, so they are drawn last and widest.
      const urgency = ({ colour }) => Math.max(RISING.indexOf(colour) + 1, 2 * Math.abs(EITHER_WAY.indexOf(colour) - 2) * EITHER_WAY.includes(colour));
      passes = all.map((each) => ({ ...each, weight: 0.6 + 0.25 * urgency(each) })).sort((a, b) => a.weight - b.weight);
      if (streets && streets !== layer) passes.unshift({ shapes: streets.shapes, colour: NONE, dimensions: 1, weight: 0.5 });
      key.replaceChildren(element("b", {}, view.label + (types.length > 1 ? `, ${type}` : "")),
        ...all.filter(({ shapes }) => shapes.length).reverse().map(({ colour, text }) =>
          element("div", {}, element("i", { style: `background: ${colour}` }), text)));
      root.querySelector(".explanation").textContent = `${view.explanation} Click a ${layer.noun} for its figures.`;
      tiles.redraw();
    }

    function mark(layer, shapes) {
      const style = { color: "#0050ef", weight: 4, opacity: 0.7, fill: false, interactive: false };
      marks.clearLayers();
      marks.addLayer(layer.dimensions
        ? L.polyline(shapes.map(({ points }) => points.map(latLng)), style)
        : L.circleMarker(latLng(shapes[0].points[0]), { ...style, radius: 9 }));
    }

    function open(layer, shape) {
      mark(layer, [shape]);
      if (layer.pointers) {
        const ends = [latLng(shape.points[0]), layer.pointers[shape.row]];
        marks.addLayer(L.polyline(ends, { color: "#0050ef", weight: 2, dashArray: "4" }));
        marks.addLayer(L.circleMarker(ends[1], { color: "#0050ef", radius: 3 }));
      }
      panel.replaceChildren(...details(layer, shape.row, data.photos));
      map.invalidateSize({ pan: false });
      map.panInside(latLng(shape.points[0]), { padding: [40, 40] });
    }

    function find() {
      const wanted = folded(form.find.value), names = (streets.folded ??= streets.names.map(folded));
      const name = names.includes(wanted) ? wanted : names.find((each) => each.includes(wanted));
      const found = wanted && name ? streets.shapes.filter(({ row }) => names[row] === name) : [];
      form.find.setCustomValidity(found.length || !wanted ? "" : "No street has that name.");
      if (!form.find.reportValidity() || !wanted) return marks.clearLayers();
      mark(streets, found);
      map.fitBounds(boundsOf(found), { maxZoom: 17, padding: [20, 20] });
    }

    form.view.append(...choices.map(({ view }) => new Option(view.label)));
    form.view.onchange = form.type.onchange = recolour;
    form.base.checked = false; // a browser would restore it on reloading
    form.base.onchange = () => (form.base.checked ? base.addTo(map) : base.remove());
    form.find.onchange = find;
    form.find.oninput = () => form.find.setCustomValidity("");
    form.onsubmit = (event) => event.preventDefault();
    const names = [...new Set(streets?.names)].filter(Boolean).sort();
    const suggestions = element("datalist", { id: `names-${L.stamp(map)}` }, ...names.map((name) => new Option(name)));
    form.append(suggestions);
    form.find.setAttribute("list", suggestions.id);
    form.find.parentElement.hidden = !names.length;
    map.on("focus", () => map.scrollWheelZoom.enable()).on("blur", () => map.scrollWheelZoom.disable());
    map.on("click", ({ latlng }) => {
      const { layer } = chosen();
      const shape = nearest(layer, CRS.latLngToPoint(latlng.wrap(), 0), REACH_PX / 2 ** map.getZoom());
      if (shape) open(layer, shape);
    });
    matchMedia("print").onchange = () => map.invalidateSize();

    const { layer, view } = chosen(), first = view.values[0];
    const answered = layer.shapes.filter(({ row }) => first[row] !== null);
    map.fitBounds(boundsOf(answered.length ? answered : layer.shapes), { maxZoom: 17 });
    recolour();
    tiles.addTo(map);
    root.map = map;
    root.classList.add("ready");
  }

  document.querySelectorAll(".map").forEach(show);
})();
