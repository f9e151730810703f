
// The table of checks by devices. It draws one page of rows, however many there are.

const PAGE = 200;
// With many devices there is no room to name each failure's kind.
const CROWDED = report.devices.length > 4;
const WORDS = { passed: "pass", failed: "fail", skipped: "skip", xfailed: "xfail", xpassed: "xpass", "not-run": "not run", absent: "–" };
const fails = (cell) => ["failed", "flaky", "xpassed"].includes(cell.status);

const rows = readRows();

function readRows() {
  const absent = () => ({ status: "absent", seconds: 0 });
  const readCell = ([status, micros, message, detail]) =>
    ({ status: report.statuses[status], seconds: micros / 1e6, message: report.messages[message], ...detail });
  const rows = report.rows.map(([name, cells]) => ({ name, cells: cells.map((cell) => (cell ? readCell(cell) : absent())) }));
  const byName = new Map(rows.map((row) => [row.name, row]));
  for (const change of report.changes?.trials ?? []) {
    if (!byName.has(change.name)) {
      rows.push({ name: change.name, cells: report.devices.map(absent) });
      byName.set(change.name, rows.at(-1));
    }
    const cell = byName.get(change.name).cells[report.devices.findIndex((device) => device.id === change.device)];
    if (cell) cell.change = change;
  }
  for (const row of rows) {
    row.fails = row.cells.some(fails);
    row.differs = new Set(row.cells.map((cell) => `${cell.status} ${cell.kind}`)).size > 1;
    row.words = [row.name, ...new Set(row.cells.flatMap((cell) => [cell.kind, cell.message]))].join("\n").toLowerCase();
  }
  const natural = new Intl.Collator("en", { numeric: true });
  return rows.sort((a, b) => b.fails - a.fails || natural.compare(a.name, b.name));
}

// A filter picks the rows that have a cell that it wants.
const FILTERS = new Map([
  ["all", { label: "All", wants: () => true }],
  ["differ", { label: "Devices differ", wants: (_, row) => row.differs }],
  ...report.statuses.map((status) => [status, { label: status[0].toUpperCase() + status.slice(1), wants: (cell) => cell.status === status }]),
  ...[...CHANGES].map(([change, label]) => [change, { label, wants: (cell) => cell.change?.change === change }]),
]);
const picked = (filter) => rows.filter((row) => row.cells.some((cell) => FILTERS.get(filter).wants(cell, row)));

// The filter, search and result on show are kept in the address, so that a link leads to them.
const view = { filter: "all", search: "", page: 0, row: null, column: 0, rows };

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  view.filter = FILTERS.has(address.get("show")) ? address.get("show") : "all";
  view.search = document.getElementById("search").value = address.get("search") ?? "";
  narrow();
  const index = view.rows.findIndex((row) => row.name === address.get("check"));
  if (index >= 0) {
    const column = report.devices.findIndex((device) => device.id === address.get("device"));
    Object.assign(view, { row: view.rows[index], column: Math.max(column, 0), page: Math.floor(index / PAGE) });
  }
  draw();
}

function writeAddress() {
  const chosen = view.row && { check: view.row.name, device: report.devices[view.column].id };
  location.replace(`#${new URLSearchParams({ show: view.filter, search: view.search, ...chosen })}`);
  view.address = location.hash;
}

function narrow() {
  const words = view.search.toLowerCase().split(/\s+/);
  view.rows = picked(view.filter).filter((row) => words.every((word) => row.words.includes(word)));
  view.page = 0;
  view.row = view.rows[0];
  const cells = view.row?.cells ?? [];
  const wanted = cells.filter((cell) => FILTERS.get(view.filter).wants(cell, view.row));
  view.column = cells.indexOf(wanted.find(fails) ?? wanted.find((cell) => cell.status !== "passed") ?? wanted[0]);
}

function change(what) {
  Object.assign(view, what);
  if (!("page" in what)) narrow();
  draw();
  writeAddress();
  document.getElementById("scroller").scrollTop = 0;
}

function chip(filter) {
  const number = picked(filter).length;
  const attributes = { class: `chip ${filter}`, "data-filter": filter, onclick: () => change({ filter }) };
  return el("button", attributes, FILTERS.get(filter).label, el("b", {}, count(number)));
}

function draw() {
  for (const button of document.querySelectorAll("[data-filter]")) {
    button.setAttribute("aria-pressed", button.dataset.filter === view.filter);
  }
  const [first, total] = [view.page * PAGE, view.rows.length];
  const shown = view.rows.slice(first, first + PAGE);
  put("#matrix tbody", shown.map((row) =>
    el("tr", {}, el("th", { scope: "row" }, row.name), row.cells.map((_, column) => el("td", {}, cellButton(row, column))))));
  const turn = (label, page) => {
    const button = el("button", { class: "chip", onclick: () => change({ page }) }, label);
    button.disabled = page < 0 || page * PAGE >= total;
    return button;
  };
  put("#pager",
    el("span", { class: "quiet" }, total ? `${count(first + 1)} to ${count(first + shown.length)} of ${count(total)}` : "No check matches."),
    report.changes && el("small", { class: "quiet" }, "• changed since the baseline"),
    total > PAGE && [turn("Previous", view.page - 1), turn("Next", view.page + 1)]);
  showDetail(view.row, view.column);
}

function cellButton(row, column) {
  const cell = row.cells[column];
  const onclick = (event) => {
    document.querySelector("#matrix [aria-pressed=true]")?.setAttribute("aria-pressed", false);
    event.currentTarget.setAttribute("aria-pressed", true);
    Object.assign(view, { row, column });
    showDetail(row, column);
    writeAddress();
    document.querySelector("#detail h2").scrollIntoView({ block: "nearest" });
  };
  const attributes = {
    class: `badge ${cell.status} ${cell.change ? "changed" : ""}`,
    title: cell.message || cell.status,
    "aria-pressed": row === view.row && column === view.column,
    onclick,
  };
  return el("button", attributes, (!CROWDED && cell.status === "failed" && cell.kind) || (WORDS[cell.status] ?? cell.status));
}
