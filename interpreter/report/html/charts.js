
// Where in a buffer the wrong elements lie, and how wrong they are.

function errorMap({ map, shape }) {
  if (!map.cells.length || !map.cell_width || !map.cell_height) return null;
  const [left, top, side] = [46, 16, 256];
  const columns = Math.ceil(map.width / map.cell_width);
  const rows = Math.ceil(map.height / map.cell_height);
  const step = Math.min(side / Math.max(columns, rows), 32);
  // Cells are square, unless that would make the picture a sliver.
  const [across, down] = [Math.max(step, 64 / columns), Math.max(step, 32 / rows)];
  const [width, height] = [columns * across, rows * down];
  const range = (cell, size, limit) => [cell * size, Math.min((cell + 1) * size, limit) - 1];
  const words = (noun, [first, last]) => (first === last ? `${noun} ${first}` : `${noun}s ${first} to ${last}`);
  const most = Math.max(...map.cells.map(([, , wrong]) => wrong));
  const cells = map.cells.map(([row, column, wrong]) => {
    const [ys, xs] = [range(row, map.cell_height, map.height), range(column, map.cell_width, map.width)];
    const box = { x: left + column * across, y: top + row * down, width: across, height: down };
    const text = `${words("row", ys)}, ${words("column", xs)}: ${count(wrong)} wrong`;
    // One wrong element beside a wrong tile must still show.
    return { text, wrong, shape: svg("rect", { class: "wrong", ...box, "fill-opacity": 0.45 + (0.55 * wrong) / most }, svg("title", {}, text)) };
  });
  const extent = (axis, size, limit) => {
    const places = map.cells.map((cell) => cell[axis]);
    return [range(Math.min(...places), size, limit)[0], range(Math.max(...places), size, limit)[1]];
  };
  const bounds = `${words("row", extent(0, map.cell_height, map.height))}, ${words("column", extent(1, map.cell_width, map.width))}`;
  const list = el("ul", { class: "quiet scroll", tabindex: 0 }, cells.toSorted((a, b) => b.wrong - a.wrong).map(({ text }) => el("li", {}, text)));
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, String(text));
  const folded = shape.length === 1 ? `, in rows of ${map.width}` : "";
  return el("figure", { id: "map" },
    el("figcaption", {}, "Where the errors lie"),
    svg("svg", { viewBox: `0 0 ${left + side + 2} ${top + height + 2}`, role: "img", "aria-label": "Map of the wrong elements" },
      svg("rect", { class: "ground", x: left, y: top, width, height }),
      cells.map((cell) => cell.shape),
      label(left, top - 5, "start", 0),
      map.width > 1 && label(left + width, top - 5, "end", map.width - 1),
      label(left - 5, top + 9, "end", 0),
      map.height > 1 && label(left - 5, top + height, "end", map.height - 1)),
    el("p", { class: "quiet" }, `${shape.map(count).join(" × ")} elements${folded}; ${map.cell_height} × ${map.cell_width} to a cell`),
    el("details", {}, el("summary", {}, `${counted(cells.length, "cell")}, within ${bounds}`), list));
}

function ulpHistogram({ ulp_histogram: counts }) {
  const first = counts.findIndex((wrong) => wrong > 0);
  if (first < 0) return null;
  const most = Math.max(...counts);
  const bound = (power) => (power > 32 ? "more, or NaN" : `≤ ${power <= 12 ? 2 ** power : `2^${power}`}`);
  const bars = counts.map((wrong, power) => {
    // A stretch of empty bins takes one line.
    if (power < first || (!wrong && !counts[power - 1])) return null;
    if (!wrong && !counts[power + 1]) return [el("span", { class: "quiet" }, "⋮"), el("span"), el("span")];
    const bar = el("i", { style: `width: ${wrong ? Math.max((100 * wrong) / most, 1) : 0}%` });
    return [el("span", { class: "quiet" }, bound(power)), bar, el("span", {}, count(wrong))];
  });
  return el("figure", { id: "histogram" },
    el("figcaption", {}, "Wrong elements by error, in ulp"),
    el("div", { class: "histogram" }, bars));
}
