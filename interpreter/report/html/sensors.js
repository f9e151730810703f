
// What the devices' sensors said, and what is wrong with a device apart from its trials.

const CHARTED = ["power", "temperature", "clock"];
const MOST_NOTICES = 10;
const MOST_OPEN_PANELS = 8;

function concernNotices() {
  const notices = report.concerns
    .toSorted((a, b) => b.fails - a.fails)
    .map(({ fails, text }) => el("p", { class: `notice ${fails ? "bad" : "warn"}` }, text));
  const rest = notices.splice(MOST_NOTICES);
  return [notices, rest.length > 0 && el("details", {}, el("summary", {}, `${count(rest.length)} more`), rest)];
}

function sensorPanels() {
  const logs = report.devices.flatMap((device, column) =>
    (device.sensors ?? []).map((log, index) => ({ device, log, lines: report.sensorLines[column][index] })));
  const hasFailed = ({ log }) => log.events.some((event) => event.fails);
  const panels = logs.toSorted((a, b) => hasFailed(b) - hasFailed(a)).map(({ device, log, lines }, place) => {
    const title = present([device.id, device.name, log.host, log.source]).join(" · ");
    const panel = el("details", { class: "panel" }, el("summary", {}, title));
    // A fleet has thousands, so each is drawn when it is first opened.
    const draw = () => panel.children.length === 1 && panel.append(
      el("div", { class: "charts" }, CHARTED.map((name) => course(name, log))),
      el("ul", { class: "quiet" }, lines.map((line) => el("li", {}, line))));
    panel.ontoggle = draw;
    panel.open = place < MOST_OPEN_PANELS;
    if (panel.open) draw();
    return panel;
  });
  return panels.length > 0 && [el("h2", {}, "Sensors"), panels];
}

function course(name, { gauges, interval, events }) {
  const gauge = gauges[name];
  if (!gauge?.means?.length) return null;
  const [left, top, width, height] = [36, 8, 360, 100];
  const seconds = Math.max(gauge.means.length * interval, ...events.map((event) => event.at));
  const highest = Math.max(gauge.most, gauge.limit ?? 0, 1);
  const [x, y] = [(at) => left + (width * at) / seconds, (value) => top + height * (1 - value / highest)];
  // The line breaks where there was no reading. `h0` makes a point on its own show.
  const path = gauge.means.map((mean, point) =>
    mean === null ? "" : `${(gauge.means[point - 1] ?? null) === null ? "M" : "L"}${x((point + 0.5) * interval)} ${y(mean)}h0`);
  const line = (kind, [x1, y1], [x2, y2], title) => svg("line", { class: kind, x1, y1, x2, y2 }, svg("title", {}, title));
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, String(text));
  const clock = (at) => [at / 3600, (at / 60) % 60, at % 60].map((part, place) => String(Math.floor(part)).padStart(place && 2, "0")).join(":");
  const limit = gauge.limit ? `, limit ${gauge.limit}` : "";
  return el("figure", { class: "course" },
    el("figcaption", {}, `${name}: median ${gauge.median} ${gauge.unit}${limit}`),
    svg("svg", { viewBox: `0 0 ${left + width + 2} ${top + height + 14}`, role: "img", "aria-label": `The ${name} over the run` },
      svg("rect", { class: "ground", x: left, y: top, width, height }),
      gauge.limit ? line("limit", [left, y(gauge.limit)], [left + width, y(gauge.limit)], `limit ${gauge.limit} ${gauge.unit}`) : null,
      svg("path", { d: path.join("") }),
      events.map(({ at, fails, message }) => line(`event ${fails ? "bad" : "warn"}`, [x(at), top], [x(at), top + height], `${clock(at)} ${message}`)),
      label(left - 4, top + 8, "end", highest),
      label(left - 4, top + height, "end", 0),
      label(left, top + height + 12, "start", clock(0)),
      label(left + width, top + height + 12, "end", clock(seconds))));
}
