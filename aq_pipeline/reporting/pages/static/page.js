// What both pages share: the language, the selectors, and the look of a chart.
"use strict";
const { data, words, units } = JSON.parse(document.getElementById("data").textContent);
const INK = "#1c2430", BLUE = "#1f6fd0", GREY = "#8a94a3", GRID = "#e8ebef";
const byId = (id) => document.getElementById(id);
const selectors = [...document.querySelectorAll("select[data-choice]")];
const selector = (name) => selectors.find((each) => each.dataset.choice === name);
const chosen = (name) => selector(name)?.value;
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);
const inLanguage = (texts) => texts[document.documentElement.lang === "zh" ? 0 : 1];
const say = (key, values = {}) =>
  inLanguage(own(words, key) ?? [key, key]).replace(/\{(\w+)\}/g, (_, name) => values[name]);
// Plotly reads a little HTML in its labels, and a user's text must stay text.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const title = (text) => ({ text, x: 0, xref: "container", font: { size: 13 }, pad: { l: 2 } });
const timeAxis = { tickformat: "%m-%d", hoverformat: "%m-%d %H:%M", nticks: 6, tickangle: 0 };

function plot(id, traces, layout) {
  const element = byId(id);
  if (!traces) {
    Plotly.purge(element);
    element.style.height = "";
    const notice = Object.assign(document.createElement("p"), { className: "nothing" });
    notice.textContent = say(layout ?? "no_data");
    return element.replaceChildren(notice);
  }
  element.querySelector(".nothing")?.remove();
  const axis = { gridcolor: GRID, zeroline: false, fixedrange: true, automargin: true };
  Plotly.react(element, traces, {
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: INK },
    margin: { l: 8, r: 12, t: layout.title ? 32 : 8, b: 8 },
    showlegend: false,
    // Dragging would capture a phone's scrolling.
    dragmode: false,
    width: element.clientWidth,
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  }, { displayModeBar: false });
}

// Each chart, with the selectors that it follows.
const charts = [];

function refresh(changed) {
  const names = selectors.map((each) => each.dataset.choice);
  for (const part of document.querySelectorAll("[data-when-city], [data-when-evidence]")) {
    part.hidden = names.some((name) => ![null, chosen(name)].includes(part.getAttribute(`data-when-${name}`)));
  }
  for (const [draw, ...follows] of charts) {
    if (!changed || follows.includes(changed)) draw();
  }
}

function speak(language) {
  document.documentElement.lang = language;
  for (const option of document.querySelectorAll("option")) option.textContent = option.dataset[language];
  refresh();
}

function start() {
  for (const each of selectors) each.onchange = () => refresh(each.dataset.choice);
  byId("language").onclick = () => speak(document.documentElement.lang === "zh" ? "en" : "zh");
  let width = innerWidth, timer;
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(() => width !== innerWidth && ((width = innerWidth), refresh()), 200);
  });
  speak(navigator.language.startsWith("zh") ? "zh" : "en");
}
