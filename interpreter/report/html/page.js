
// The parts of the page that are drawn once.

function deviceCard(device, column) {
  const cells = rows.map((row) => row.cells[column]);
  const counts = report.statuses
    .map((status) => [status, cells.filter((cell) => cell.status === status).length])
    .filter(([, number]) => number > 0);
  const facts = [device.arch, device.driver && `driver ${device.driver}`, device.compiler, device.host, `seed ${report.seeds[column]}`];
  return el("article", { class: "panel" },
    el("h2", {}, device.id, " ", el("span", {}, device.name), " ", !device.hardware && device.name && el("b", { class: "badge warn" }, "not a GPU")),
    el("p", { class: "quiet" }, present(facts).join(" · ")),
    el("div", { class: "bar" }, counts.map(([status, number]) => el("span", { class: status, style: `flex: ${number}` }))),
    el("p", { class: "counts" },
      el("span", {}, `${counted(counts.reduce((sum, [, number]) => sum + number, 0), "result")}:`),
      counts.map(([status, number]) => el("span", { class: `toned ${status}` }, `${count(number)} ${status}`)),
      el("span", { class: "toned skipped" }, duration(cells.reduce((sum, cell) => sum + cell.seconds, 0)))));
}

function changesSince({ baseline, new_devices, missing_devices }) {
  const note = (label, devices) => devices.length > 0 && el("span", { class: "badge warn" }, `${label}: ${devices.join("; ")}`);
  return [
    el("h2", {}, "Since ", el("code", {}, baseline)),
    [...CHANGES.keys()].map(chip),
    note("Not in the baseline", new_devices),
    note("Only in the baseline", missing_devices),
  ];
}

function benchTable() {
  const outliers = new Set(report.slowRates.map(({ name, device, line }) => JSON.stringify([name, device, line])));
  const lines = rows.flatMap((row) => {
    const most = Math.max(...row.cells.map((cell) => cell.benches?.length ?? 0));
    return Array.from({ length: most }, (_, index) => {
      const benches = row.cells.map((cell) => cell.benches?.[index]);
      const best = Math.max(...benches.map((bench) => bench?.rate ?? 0));
      const bar = (bench, column) => {
        const isOutlier = outliers.has(JSON.stringify([row.name, report.devices[column].id, bench.line]));
        const fault = (bench.isSlow && "below its floor") || (isOutlier && "an outlier") || (fails(row.cells[column]) && "its check failed");
        const tone = fault ? "bad" : "";
        return [
          fault && el("b", { class: "toned bad" }, ` (${fault})`),
          el("div", { class: "bar" }, el("span", { class: tone, style: `width: ${(100 * bench.rate) / best}%` })),
        ];
      };
      return el("tr", {},
        el("th", { scope: "row" }, row.name, most > 1 && `, line ${benches.find(Boolean).line}`),
        benches.map((bench, column) => el("td", {}, bench && [bench.text, bar(bench, column)])));
    });
  });
  return lines.length > 0 && [
    el("h2", {}, "Benchmarks"),
    el("div", { class: "panel scroll" }, el("table", {}, el("thead", {}, headings()), el("tbody", {}, lines))),
  ];
}

function headings() {
  const heading = (device) => el("th", { scope: "col", title: device.name }, device.id.split("@").map((part) => el("div", {}, part)));
  return el("tr", {}, el("th", { scope: "col" }, "Trial"), report.devices.map(heading));
}

put("#about", present([
  report.started,
  duration(report.seconds),
  report.shard && `shard ${report.shard.index}/${report.shard.count}`,
  report.runs > 1 && `${report.runs} runs merged`,
  report.gpuspec && `gpuspec ${report.gpuspec}`,
]).join(" · "));
put("#notices",
  report.shortfalls.map((text) => el("p", { class: "notice bad" }, text)),
  concernNotices(),
  report.noGpu && el("p", { class: "notice warn" }, report.noGpu));
put("#devices", report.devices.map(deviceCard));
put("#reasons", reasonLists());
put("#folder", folderOptions());
put("#changes", report.changes && changesSince(report.changes));
put("#filters",
  chip("all"),
  report.devices.length > 1 && chip("differ"),
  report.statuses.filter((status) => rows.some((row) => row.cells.some((cell) => cell.status === status))).map(chip));
put("#matrix thead", headings());
put("#sensors", sensorPanels());
put("#benches", benchTable());
document.getElementById("split").classList.toggle("wide", CROWDED);
document.getElementById("search").oninput = (event) => narrow({ search: event.target.value }, false);
document.getElementById("folder").onchange = (event) => narrow({ folder: event.target.value });
document.getElementById("matrix").onkeydown = moveByKey;
addEventListener("hashchange", () => location.hash !== view.address && readAddress());
document.getElementById("plain").remove();
document.querySelector("main").hidden = false;
// Only what is on show can be scrolled to.
readAddress();
