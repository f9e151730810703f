
// The report as a row for each trial, with a cell for each device.

const fails = (cell) => ["failed", "flaky", "xpassed"].includes(cell.status);
const ran = (cell) => !["skipped", "not-run", "absent"].includes(cell.status);
const reasonOf = (cell) => (["skipped", "not-run"].includes(cell.status) ? cell.message.split("\n")[0] || "no reason was recorded" : null);

const rows = readRows();

// `a::b::check[n=1]` lies in `a::` and in `a::b::`.
function foldersOf(name) {
  const parts = name.split("[")[0].split("::").slice(0, -1);
  return parts.map((_, last) => `${parts.slice(0, last + 1).join("::")}::`);
}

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
    // A skip says nothing of what a device would have done.
    row.differs = new Set(row.cells.filter(ran).map((cell) => `${cell.status} ${cell.kind}`)).size > 1;
    row.folders = foldersOf(row.name);
    row.words = [row.name, ...new Set(row.cells.flatMap((cell) => [cell.kind, cell.message]))].join("\n").toLowerCase();
  }
  const natural = new Intl.Collator("en", { numeric: true });
  return rows.sort((a, b) => b.fails - a.fails || natural.compare(a.name, b.name));
}
