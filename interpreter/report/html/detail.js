
// Everything that is known of one result.

const CHANGES = new Map([
  ["new-failure", "New failures"],
  ["fixed", "Fixed"],
  ["missing", "Missing"],
  ["newly-skipped", "Newly skipped"],
]);

const NOTES = {
  flaky: "It failed like this, then passed when it was tried again.",
  xpassed: "It passed, but its xfail says that it fails.",
  absent: "This report has no result for it on this device.",
};

function showDetail() {
  const { row, column, lost } = view;
  if (lost) return put("#detail", el("p", { class: "notice warn" }, `The link is to the ${lost}, which this report does not have.`));
  if (!row) return put("#detail", el("p", { class: "quiet" }, "Choose a result to see it here."));
  const [cell, device] = [row.cells[column], report.devices[column]];
  const titled = (title, body) => el("div", {}, el("h3", {}, title), body);
  const facts = [`${device.id} ${device.name}`, device.arch, cell.kind, cell.seconds > 0 && duration(cell.seconds)];
  const was = cell.change && `${cell.change.was ?? "not there"} ${cell.change.was_kind ? `(${cell.change.was_kind})` : ""}`;
  put("#detail",
    el("div", {},
      el("h2", {}, el("span", { class: `badge ${cell.status}` }, cell.status), " ", row.name),
      el("p", { class: "quiet" }, present(facts).join(" · "))),
    cell.message && el("p", { class: "message" }, cell.message),
    NOTES[cell.status] && el("p", {}, NOTES[cell.status]),
    cell.runtime && titled("Runtime", el("p", {}, cell.runtime)),
    cell.hostOnly && el("p", {}, "This check uses no device."),
    cell.expected && titled("Expected to fail", el("p", {}, cell.expected)),
    was && titled("In the baseline", el("p", {}, was)),
    cell.place && titled(`${cell.place.file}:${cell.place.line}`, source(cell.place)),
    cell.notes && el("ul", { class: "notes" }, cell.notes.map((note) => el("li", {}, note))),
    cell.mismatch && [el("div", { class: "charts" }, errorMap(cell.mismatch), ulpHistogram(cell.mismatch)), elements(cell.mismatch)],
    cell.help && titled("Help", el("p", {}, cell.help)),
    cell.worstErrors && titled("Worst errors", el("div", { class: "worst-errors" }, cell.worstErrors.map((line) => el("p", {}, line)))),
    cell.rounds && titled("Rounds", el("div", { class: "rounds" }, cell.rounds.map((line) => el("p", {}, line)))),
    cell.benches?.map((bench) => titled(`Benchmark at line ${bench.line}`, el("p", {}, bench.text))),
    cell.cached && titled("Kernels from the cache, which did not test the compiler", el("p", {}, cell.cached)),
    cell.unchecked && titled("Not checked", el("div", {}, cell.unchecked.map((reason) => el("p", {}, reason)))),
    cell.output && titled(`The ${cell.speaker} printed`, el("pre", { class: "output", tabindex: 0 }, cell.output)),
    cell.repeat && titled("Repeat", command(cell.repeat)));
  document.querySelector(".source")?.scrollTo(0, document.querySelector(".source mark").offsetTop - 40);
}

function command(text) {
  const shown = el("pre", { class: "repeat", tabindex: 0 }, text);
  const onclick = async ({ currentTarget: button }) => {
    getSelection().selectAllChildren(shown);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A page that comes over plain HTTP has no clipboard.
      button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
    }
  };
  return el("div", { class: "command" }, shown, el("button", { class: "chip", onclick }, "Copy"));
}

// Long lines wrap, so that the marked step is never beyond the edge.
function source({ line, parts }) {
  const lines = [[]];
  parts.forEach((part, index) => part.split("\n").forEach((text, number) => {
    if (number > 0) lines.push([]);
    lines.at(-1).push(index === 1 ? el("mark", {}, text) : text);
  }));
  return el("pre", { class: "source" }, lines.map((pieces, index) => [el("span", { class: "number" }, line + index), el("span", {}, pieces)]));
}

function elements({ buffer, shape, inputs, elements, wrong }) {
  if (!elements.length) return null;
  const position = (index) => {
    const axes = [];
    for (let axis = shape.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / shape[axis--])) {
      axes.unshift(rest % shape[axis]);
    }
    return shape.length > 1 ? `[${axes.join(", ")}]` : String(index);
  };
  const rows = elements.map((element) => {
    const error = element.error + (element.worst ? " (worst)" : "");
    const texts = [position(element.index), ...element.inputs, element.expected, element.got, error];
    return el("tr", { class: element.worst ? "worst" : "" }, texts.map((text) => el("td", {}, text)));
  });
  const headings = ["index", ...inputs, "expected", "got", "error"].map((heading) => el("th", {}, heading));
  return el("div", {},
    el("h3", {}, `${count(elements.length)} of the ${count(wrong)} wrong in ${buffer}`),
    el("div", { class: "scroll" }, el("table", { class: "elements" }, el("tr", {}, headings), rows)));
}
