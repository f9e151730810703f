
// The search box, the folders, the filters, and the reasons why trials did not run.

const MOST_OPEN_REASONS = 8;

function chip(name) {
  const toggled = () => (view.filters.includes(name) ? view.filters.filter((other) => other !== name) : [...view.filters, name]);
  const onclick = () => narrow(name === "all" ? { filters: [], reason: "" } : { filters: toggled() });
  return el("button", { class: `chip ${name}`, "data-filter": name, onclick }, FILTERS.get(name)?.label ?? "All", el("b"));
}

function folderOptions() {
  const folders = [...new Set(rows.flatMap((row) => row.folders))].sort();
  return [el("option", { value: "" }, "All folders"), folders.map((folder) => el("option", { value: folder }, folder))];
}

function reasonLists() {
  const cells = rows.flatMap((row) => row.cells);
  const list = (title, reasons, show) => {
    const counts = [...Map.groupBy(reasons, (reason) => reason)].map(([reason, all]) => [reason, all.length]).sort((a, b) => b[1] - a[1]);
    const summary = el("summary", {}, `${title}: ${counted(reasons.length, "result")}, for ${counted(counts.length, "reason")}`);
    const items = counts.map(([reason, number]) => el("li", {}, el("b", {}, count(number)), show(reason)));
    const panel = el("details", { class: "panel" }, summary, el("ul", {}, items));
    panel.open = counts.length <= MOST_OPEN_REASONS;
    return counts.length > 0 && panel;
  };
  const onclick = (reason) => () => narrow({ ...EVERYTHING, reason: view.reason === reason ? "" : reason });
  const button = (reason) => el("button", { "data-reason": reason, onclick: onclick(reason) }, reason);
  const of = (status) => cells.filter((cell) => cell.status === status).map(reasonOf);
  return [
    list("Skipped", of("skipped"), button),
    list("Not run", of("not-run"), button),
    list("Not checked", cells.flatMap((cell) => cell.unchecked ?? []), (reason) => el("span", {}, reason)),
  ];
}

function drawControls() {
  for (const button of document.querySelectorAll("[data-filter]")) {
    const name = button.dataset.filter;
    // Its count is of the rows that it would show in place of the others of its group.
    const others = view.filters.filter((other) => FILTERS.get(other).group !== FILTERS.get(name)?.group);
    const choice = name === "all" ? { filters: [], reason: "" } : { filters: [...others, name] };
    button.querySelector("b").textContent = count(matching({ ...view, ...choice }).length);
    button.setAttribute("aria-pressed", name === "all" ? !view.filters.length && !view.reason : view.filters.includes(name));
  }
  for (const button of document.querySelectorAll("[data-reason]")) button.setAttribute("aria-pressed", button.dataset.reason === view.reason);
  for (const name of ["search", "folder"]) {
    const control = document.getElementById(name);
    if (control.value !== view[name]) control.value = view[name];
  }
  put("#counting",
    report.devices.length > 1 && "Filters count trials, which are rows. Each trial has a result on each device. ",
    view.reason && `Only those that did not run for this reason: ${view.reason}`);
}
