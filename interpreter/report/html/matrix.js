
// The table of trials by devices. It draws one page of rows, however many there are.

// With many devices there is no room to name each failure's kind.
const CROWDED = report.devices.length > 4;
const WORDS = { passed: "pass", failed: "fail", skipped: "skip", xfailed: "xfail", xpassed: "xpass", "not-run": "not run", absent: "–" };
// Rows and columns.
const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1], PageUp: [-20, 0], PageDown: [20, 0], Home: [-Infinity, 0], End: [Infinity, 0] };

const chosenButton = () => document.querySelector("#matrix [aria-pressed=true]");

function drawMatrix() {
  const [first, total] = [view.page * PAGE, view.rows.length];
  const shown = view.rows.slice(first, first + PAGE);
  put("#matrix tbody", shown.map((row) =>
    el("tr", {}, el("th", { scope: "row" }, row.name), row.cells.map((_, column) => el("td", {}, cellButton(row, column))))));
  const turn = (label, page) => {
    const button = el("button", { class: "chip", onclick: () => go(view.rows[page * PAGE], view.column, true) }, label);
    button.disabled = page < 0 || page * PAGE >= total;
    return button;
  };
  put("#pager",
    el("span", { class: "quiet" }, total ? `${count(first + 1)} to ${count(first + shown.length)} of ${counted(total, "trial")}` : "No trial matches."),
    report.changes && el("small", { class: "quiet" }, "• changed since the baseline"),
    total > PAGE && [turn("Previous", view.page - 1), turn("Next", view.page + 1)]);
  document.getElementById("scroller").scrollTop = 0;
  markChosen();
}

function cellButton(row, column) {
  const cell = row.cells[column];
  const attributes = {
    class: `badge ${cell.status} ${cell.change ? "changed" : ""}`,
    title: cell.message || cell.status,
    tabindex: -1,
    onclick: () => go(row, column, true),
  };
  return el("button", attributes, (!CROWDED && cell.status === "failed" && cell.kind) || (WORDS[cell.status] ?? cell.status));
}

// Tab stops at one cell alone, so that it takes one more to get past the table.
function markChosen() {
  const old = document.querySelector("#matrix [tabindex='0']");
  old?.removeAttribute("aria-pressed");
  old?.setAttribute("tabindex", -1);
  const lines = document.querySelector("#matrix tbody").rows;
  const button = (view.row ? lines[view.rows.indexOf(view.row) % PAGE].cells[view.column + 1] : lines[0])?.querySelector("button");
  button?.setAttribute("tabindex", 0);
  button?.setAttribute("aria-pressed", Boolean(view.row));
}

function go(row, column, isStep) {
  const page = view.page;
  choose(row, column);
  if (view.page === page) markChosen();
  else drawMatrix();
  showDetail();
  writeAddress(isStep);
  chosenButton().focus({ preventScroll: true });
  reveal();
}

// Brings the chosen cell and the start of its detail into the window.
function reveal() {
  chosenButton()?.scrollIntoView({ block: "nearest", inline: "nearest" });
  const { top } = document.getElementById("detail").getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.6) document.getElementById("split").scrollIntoView({ block: "start" });
}

function moveByKey(event) {
  const move = MOVES[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey || !view.rows.length) return;
  event.preventDefault();
  const within = (place, length) => Math.max(0, Math.min(place, length - 1));
  go(view.rows[within(view.rows.indexOf(view.row) + move[0], view.rows.length)], within(view.column + move[1], report.devices.length), false);
}
