// Lays out the tables and draws the charts for the screen at hand, and again for paper.
const charts = JSON.parse(document.getElementById("charts").textContent);
const dark = matchMedia("(prefers-color-scheme: dark)"), narrow = matchMedia("(max-width: 640px)");
const touch = matchMedia("(hover: none)");
const DARK = {"#1f2933": "#e4e7eb", "#e9ecef": "#323a45", "#d5dadf": "#3e4752", "#0072b2": "#3d9fe0", white: "#161b22"};
const WIDTH_OF_A_NAME = 13, PAPER = 670;

// A table that is wider than the page becomes a list, in which each cell names its column.
function fitTables(onPaper) {
  for (const table of document.querySelectorAll(".scroll table")) {
    table.classList.remove("stacked");
    table.style.cssText = onPaper ? `max-width: ${PAPER}px; font-size: 10px` : "";
    if (table.offsetWidth > (onPaper ? PAPER : table.parentElement.clientWidth) + 1) table.classList.add("stacked");
    const names = [...[...table.tHead.rows].at(-1).cells].map(cell => cell.textContent);
    for (const row of table.tBodies[0].rows) {
      [...row.cells].reverse().forEach((cell, back) => cell.dataset.label = names.at(-1 - back) ?? "");
    }
  }
}

// Plotly lets a title run off the chart, as where long names leave the plot little room.
function keepTitlesInside(box) {
  const frame = box.querySelector(".main-svg").getBoundingClientRect();
  for (const title of box.querySelectorAll(".gtitle, .xtitle")) {
    title.style.translate = "";
    const excess = title.getBoundingClientRect().width / (frame.width - 12);
    if (excess > 1) title.style.fontSize = `${parseFloat(title.style.fontSize) / excess}px`;
    title.style.translate = `${Math.min(0, frame.right - 2 - title.getBoundingClientRect().right)}px`;
  }
}

function draw(onPaper) {
  fitTables(onPaper);
  // The buttons are listed so that none can send a chart to a server.
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]], isStill = narrow.matches || touch.matches || onPaper;
  for (const [key, chart] of Object.entries(charts)) {
    const recolour = (name, value) => (dark.matches && !onPaper && /color$/.test(name) && DARK[value]) || value;
    const {data, layout} = JSON.parse(JSON.stringify(chart), recolour), box = document.getElementById(`chart-${key}`);
    const isSmall = key.startsWith("effect-"), names = layout.xaxis.tickangle ? layout.xaxis.ticktext.length : 0;
    // Where the names have no room, they are left to the table below, and to hovering.
    if (names && (onPaper ? PAPER : box.parentElement.clientWidth) < 150 + WIDTH_OF_A_NAME * names) {
      layout.xaxis = {...layout.xaxis, tickvals: null, ticktext: null, tickangle: 0, title: {text: "Columns, strongest first"}};
    }
    const isInGrid = !isSmall && box.closest(".grid");
    if (isInGrid) layout.height = 380;
    box.style.height = `${layout.height}px`;
    if (isSmall || narrow.matches) layout.title.font.size = 13;
    if (isInGrid || (narrow.matches && !isSmall)) {
      Object.assign(layout.legend, {x: 0.5, xanchor: "center", y: 0, yref: "container", font: {size: 11}});
      Object.assign(layout.margin, {l: 40, r: 12, t: 40});
      layout.font.size = 11;
    }
    // A swipe then scrolls the page instead of zooming the chart.
    if (isStill) layout.dragmode = false;
    for (const name of ["xaxis", "yaxis", "yaxis2"]) if (isStill && layout[name]) layout[name].fixedrange = true;
    if (onPaper) layout.width = isSmall || isInGrid ? 325 : PAPER;
    const bar = isStill || isSmall ? {displayModeBar: false} : {};
    Plotly.newPlot(box, data, layout, {responsive: !onPaper, displaylogo: false, modeBarButtons: buttons, ...bar});
    box.on("plotly_afterplot", () => keepTitlesInside(box));
    keepTitlesInside(box);
  }
}

let closed = [], isPrinting = false;
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach(section => section.open = true);
  draw(isPrinting = true);
});
addEventListener("afterprint", () => {
  closed.forEach(section => section.open = false);
  draw(isPrinting = false);
});
addEventListener("toggle", () => isPrinting || fitTables(false), true);
addEventListener("resize", () => isPrinting || fitTables(false));
for (const query of [dark, narrow]) query.addEventListener("change", () => matchMedia("print").matches || draw(false));
draw(false);
