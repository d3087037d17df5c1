// The bulletin's map and hourly charts.
const HOURS_CURRENT = 28;

function showIfOutdated() {
  const hours = (Date.now() - Date.parse(data.issuedAt)) / 3.6e6;
  byId("outdated").hidden = hours < HOURS_CURRENT;
  byId("outdated").textContent = say("outdated", { days: Math.floor(hours / 24) });
}

function choose(site) {
  selector("city").value = site;
  refresh("city");
  byId("city").scrollIntoView();
}

// For each point, the first side on which its name covers nothing; null if there is none.
function labelSides(points, labels, radius, width) {
  const taken = points.map(([x, y]) => [x - radius, y - radius, x + radius, y + radius]);
  const overlaps = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
  return points.map(([x, y], n) => {
    const w = [...labels[n]].reduce((sum, letter) => sum + (letter > "\xff" ? 11 : 6), 3), r = radius + 1;
    const boxes = {
      "middle right": [x + r, y - 6, x + r + w, y + 6],
      "middle left": [x - r - w, y - 6, x - r, y + 6],
      "top center": [x - w / 2, y + r, x + w / 2, y + r + 13],
      "bottom center": [x - w / 2, y - r - 13, x + w / 2, y - r],
    };
    const fits = (box) => box[0] > 0 && box[2] < width && !taken.some((other) => overlaps(box, other));
    const side = Object.keys(boxes).find((each) => fits(boxes[each]));
    if (side) taken.push(boxes[side]);
    return side ?? null;
  });
}

function drawMap() {
  if (!byId("map")) return;
  const cities = data.cities.filter((city) => !city.position.includes(null));
  const [lons, lats] = [0, 1].map((axis) => cities.map((city) => city.position[axis]));
  const [west, south] = [Math.min(...lons), Math.min(...lats)];
  const narrowing = Math.cos(((south + Math.max(...lats)) / 2) * (Math.PI / 180));
  const spans = [(Math.max(...lons) - west) * narrowing, Math.max(...lats) - south];
  const many = cities.length > 60, width = byId("map").clientWidth, pad = many ? 12 : 40;
  const scale = Math.min((width - 2 * pad) / (spans[0] || 1), 520 / (spans[1] || 1));
  const height = spans[1] * scale + 2 * pad, left = (width - spans[0] * scale) / 2;
  const points = cities.map((_, n) => [left + (lons[n] - west) * narrowing * scale, pad + (lats[n] - south) * scale]);
  const days = cities.map((city) => city.days[chosen("day")]);
  const names = cities.map((city) => inLanguage(city.name));
  const size = many ? 8 : width < 420 ? 22 : 28;
  const sides = many ? [] : labelSides(points, names, size / 2, width);
  const at = { x: points.map((point) => point[0]), y: points.map((point) => point[1]) };
  plot("map", [
    {
      ...at, mode: "markers+text", marker: { size, opacity: 0 }, hoverinfo: "skip",
      text: names.map((name, n) => (sides[n] ? plain(name) : "")),
      textposition: names.map((_, n) => sides[n] ?? "top center"),
    },
    {
      ...at, mode: many ? "markers" : "markers+text", text: days.map(([aqi]) => aqi ?? "–"),
      textfont: { size: size < 28 ? 9 : 11, color: days.map((day) => (day[2] > 3 ? "white" : "black")) },
      marker: { size, opacity: 1, color: days.map((day) => day[1] ?? "#ccc"), line: { width: 0.8, color: "#444" } },
      hovertext: names.map((name, n) => `${plain(name)} ${days[n][0] ?? "–"}`), hoverinfo: "text",
    },
  ], {
    height, margin: { l: 0, r: 0, t: 0, b: 0 }, plot_bgcolor: "#f4f6f8",
    xaxis: { visible: false, range: [0, width] }, yaxis: { visible: false, range: [0, height] },
  });
  byId("map").removeAllListeners("plotly_click");
  byId("map").on("plotly_click", (click) => choose(cities[click.points[0].pointIndex].id));
}

function drawHourly() {
  for (const [name, unit] of Object.entries(units)) {
    const series = own(own(data.hourly, chosen("city")), name);
    byId(`hourly-${name}`).hidden = !series;
    if (!series) continue;
    const [observed, low, value, high] = series;
    const past = data.hours.slice(0, observed.length), x = data.hours.slice(observed.length);
    const edge = { x, mode: "lines", line: { width: 0 } };
    plot(`hourly-${name}`, [
      { ...edge, y: high, name: "90%" },
      { ...edge, y: low, name: "10%", fill: "tonexty", fillcolor: "rgba(31,111,208,0.18)" },
      { x, y: value, name: say("forecast"), mode: "lines", line: { color: BLUE, width: 2 } },
      { x: past, y: observed, name: say("observed"), mode: "lines+markers", marker: { size: 2 }, line: { color: INK, width: 1.5 } },
    ], {
      height: 210, title: title(`<b>${say(name)}</b> ${unit}`), hovermode: "x unified",
      xaxis: timeAxis, yaxis: { rangemode: "tozero" },
    });
  }
}

charts.push([showIfOutdated], [drawMap, "day"], [drawHourly, "city"]);
// A page may be left open on a screen for days.
setInterval(showIfOutdated, 6e5);
for (const link of document.querySelectorAll("#overview a")) {
  link.onclick = (click) => {
    click.preventDefault();
    choose(link.closest("tr").dataset.site);
  };
}
