// Draws the charts for the screen at hand, and again for paper.
const charts = JSON.parse(document.getElementById("charts").textContent);
const dark = matchMedia("(prefers-color-scheme: dark)"), narrow = matchMedia("(max-width: 640px)");
const touch = matchMedia("(hover: none)");
const DARK = {"#1f2933": "#e4e7eb", "#e9ecef": "#323a45", "#d5dadf": "#3e4752", "#0072b2": "#3d9fe0", white: "#161b22"};
const WIDTH_OF_A_NAME = 16;

function draw(onPaper) {
  // The buttons are listed so that none can send a chart to a server.
  const buttons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]], isStill = narrow.matches || touch.matches || onPaper;
  for (const [key, chart] of Object.entries(charts)) {
    const recolour = (name, value) => (dark.matches && !onPaper && /color$/.test(name) && DARK[value]) || value;
    const {data, layout} = JSON.parse(JSON.stringify(chart), recolour), box = document.getElementById(`chart-${key}`);
    const isSmall = key.startsWith("effect-"), names = layout.xaxis.tickangle ? layout.xaxis.ticktext.length : 0;
    // Names keep their room, and the chart scrolls sideways.
    box.style.minWidth = onPaper || !names ? "" : `${150 + WIDTH_OF_A_NAME * names}px`;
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
    if (onPaper) layout.width = isSmall ? 215 : isInGrid ? 325 : 670;
    const bar = isStill || isSmall ? {displayModeBar: false} : {};
    Plotly.newPlot(box, data, layout, {responsive: !onPaper, displaylogo: false, modeBarButtons: buttons, ...bar});
  }
}

let closed = [];
addEventListener("beforeprint", () => {
  closed = [...document.querySelectorAll("details:not([open])")];
  closed.forEach(section => section.open = true);
  draw(true);
});
addEventListener("afterprint", () => {
  closed.forEach(section => section.open = false);
  draw(false);
});
for (const query of [dark, narrow]) query.addEventListener("change", () => matchMedia("print").matches || draw(false));
draw(false);
