"use strict";

// Long labels would leave no room for the data on a phone, so they come in a short form too.
function fitLabels(spec, width) {
  const short = spec.layout.meta?.short_labels;
  const labels = short && (width < 520 ? short : spec.layout.meta.labels);
  return labels ? { ...spec.layout, yaxis: { ...spec.layout.yaxis, ticktext: labels } } : spec.layout;
}

for (const chart of document.querySelectorAll(".chart")) {
  const spec = JSON.parse(chart.firstElementChild.textContent);
  let drawnAt = 0;
  // This also fires when a hidden chart is first shown.
  new ResizeObserver(() => {
    const width = chart.clientWidth;
    if (width === 0 || width === drawnAt) return;
    drawnAt = width;
    const { data, layout } = structuredClone({ data: spec.data, layout: fitLabels(spec, width) });
    const still = { width, dragmode: false, showlegend: false };
    Plotly.react(chart, data, { ...layout, ...still }, { displayModeBar: false });
  }).observe(chart);
}

for (const tabs of document.querySelectorAll(".tabs")) {
  const buttons = [...tabs.querySelectorAll(":scope > .switch > button")];
  const panels = [...tabs.querySelectorAll(":scope > .panel")];
  for (const chosen of buttons) {
    chosen.addEventListener("click", () => {
      buttons.forEach((button, index) => {
        button.setAttribute("aria-pressed", button === chosen);
        panels[index].hidden = button !== chosen;
      });
    });
  }
}

for (const filter of document.querySelectorAll(".table > input")) {
  filter.addEventListener("input", () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const row of filter.parentElement.querySelectorAll("tbody tr")) {
      row.hidden = !row.textContent.toLowerCase().includes(wanted);
    }
  });
}
