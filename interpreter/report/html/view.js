
// What is on show. All of it is kept in the address, so that a link and Back lead to it.

const PAGE = 200;

// Filters of one group are alternatives, and a row must satisfy every group that has one chosen.
const FILTERS = new Map([
  ["differ", { group: "differ", label: "Devices differ", wants: (cell, row) => row.differs && ran(cell) }],
  ...report.statuses.map((status) =>
    [status, { group: "status", label: status[0].toUpperCase() + status.slice(1), wants: (cell) => cell.status === status }]),
  ...[...CHANGES].map(([change, label]) => [change, { group: "change", label, wants: (cell) => cell.change?.change === change }]),
]);
const EVERYTHING = { filters: [], search: "", folder: "", reason: "" };

// `lost` says what the address asked for that this report lacks.
const view = { ...EVERYTHING, rows, page: 0, row: null, column: 0, lost: null, address: null };

// A test of cells for each group of these filters.
function cellTests({ filters, reason }) {
  const groups = Map.groupBy(filters.map((name) => FILTERS.get(name)), (filter) => filter.group);
  const tests = [...groups.values()].map((group) => (cell, row) => group.some((filter) => filter.wants(cell, row)));
  return reason ? [...tests, (cell) => reasonOf(cell) === reason] : tests;
}

function matching(choice) {
  const [tests, words] = [cellTests(choice), choice.search.toLowerCase().split(/\s+/)];
  // A word with `::` is a path, so `integers::` must not find `between-integers::`.
  const holds = (row, word) =>
    /^[^:]+::/.test(word) ? `::${row.words}`.includes(`::${word}`) || row.words.includes(word, row.name.length) : row.words.includes(word);
  return rows.filter((row) =>
    (!choice.folder || row.folders.includes(choice.folder)) &&
    words.every((word) => holds(row, word)) &&
    tests.every((test) => row.cells.some((cell) => test(cell, row))));
}

// The cell of a row that the reader most likely came for.
function likeliestColumn(row) {
  const tests = cellTests(view);
  const wanted = row.cells.filter((cell) => tests.every((test) => test(cell, row)));
  return Math.max(row.cells.indexOf(wanted.find(fails) ?? wanted.find((cell) => cell.status !== "passed") ?? wanted[0]), 0);
}

function choose(row, column = row && likeliestColumn(row)) {
  Object.assign(view, { row, column, lost: null, page: Math.floor(Math.max(view.rows.indexOf(row), 0) / PAGE) });
}

// `isStep` makes it one that Back undoes. Typing and the arrow keys are not.
function narrow(choice, isStep = true) {
  Object.assign(view, choice);
  view.rows = matching(view);
  choose(view.rows[0]);
  draw();
  writeAddress(isStep);
}

function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const [search, folder, reason, check, device] = ["search", "folder", "reason", "check", "device"].map((key) => address.get(key) ?? "");
  const filters = (address.get("show") ?? "").split(",").filter((name) => FILTERS.has(name));
  Object.assign(view, { filters, search, folder, reason, address: location.hash });
  const row = rows.find((row) => row.name === check);
  const column = report.devices.findIndex(({ id }) => id === device);
  // A link from another night's report may have filters that now hide its result.
  if (row && !matching(view).includes(row)) Object.assign(view, EVERYTHING);
  view.rows = matching(view);
  choose(row ?? view.rows[0], row && column >= 0 ? column : undefined);
  const lost = (check && !row && `trial ${check}`) || (device && column < 0 && `device ${device}`);
  if (lost) Object.assign(view, { row: null, lost });
  draw();
  if (check || device) reveal();
}

function writeAddress(isStep) {
  const { search, folder, reason, row } = view;
  const parts = { show: view.filters.join(), search, folder, reason, check: row?.name, device: row && report.devices[view.column].id };
  // An empty fragment would scroll to the top.
  const address = `#${String(new URLSearchParams(Object.entries(parts).filter(([, value]) => value))) || "show=all"}`;
  if (isStep) location.assign(address);
  else location.replace(address);
  view.address = location.hash;
}

function draw() {
  drawControls();
  drawMatrix();
  showDetail();
}
