// Learning curves.

const HORIZONTAL = {
  Pass: {
    place: (run, record) => run.passesDone(record) - 1,
    axis: () => axis("End of pass", {
      bounds: "data", ticks: {precision: 0, callback: (pass) => pass >= 0 ? pass : null},
    }),
  },
  Batch: {
    place: (run, record) => record.step,
    axis: () => axis("Batches", {min: 0, ticks: {precision: 0, maxTicksLimit: 8}}),
  },
  Time: {place: (run, record) => record.seconds, axis: () => axis("Seconds", {min: 0})},
};

function pointsOf(run, records, key, horizontal) {
  return records.filter((record) => valueOf(record, key) !== undefined).map((record) =>
    ({x: horizontal.place(run, record), y: valueOf(record, key), text: capitalised(momentOf(record))}));
}

function linesOfRun(run, key, horizontal) {
  const points = (type) => pointsOf(run, run.all(type), key, horizontal);
  const lines = DATA.map((data, index) => line(capitalised(data), colorOf(index), points(data)));
  const faint = run.passes > 1 ? {borderWidth: 1, pointRadius: 0} : {};
  const color = colorOf(0) + (run.passes > 1 ? "55" : "99");
  lines.push(line("Training batches", color, points("batches"), faint));
  if (run.best) {
    const best = [run.result("validation") ?? run.result("test") ?? run.result("training")];
    lines.push(line("Best pass", "#1b2430", pointsOf(run, best, key, horizontal),
                    {pointRadius: 7, pointHoverRadius: 8, pointBackgroundColor: "transparent"}));
  }
  return lines;
}

function linesOfRuns(runs, key, horizontal, data) {
  return runs.map((run) => {
    const type = data === "training" && run.passes <= 1 && run.last("batches") ? "batches" : data;
    return line(run.name, run.color, pointsOf(run, run.all(type), key, horizontal));
  });
}

function choice(label, options, chosen) {
  const select = element("select", {}, options.map((option) => element("option", {}, option)));
  select.value = chosen;
  return [element("label", {}, label, select), select];
}

function learningCurves(runs) {
  const MOST_PLOTS = 40;
  const keys = distinct(runs.flatMap((run) => run.mainKeys)).slice(0, MOST_PLOTS);
  if (keys.length === 0) return null;
  const kinds = DATA.filter((data) => runs.some((run) => run.results.has(data)));
  const hasPasses = runs.every((run) => run.passes > 1);
  const [alongLabel, along] = choice("Along", Object.keys(HORIZONTAL), hasPasses ? "Pass" : "Batch");
  const [dataLabel, data] = choice("Data", kinds, kinds[1] ?? kinds[0]);
  const logarithmic = element("input", {type: "checkbox"});

  const plots = () => keys.map((key) => {
    const horizontal = HORIZONTAL[along.value];
    const lines = runs.length === 1 ? linesOfRun(runs[0], key, horizontal)
                                    : linesOfRuns(runs, key, horizontal, data.value);
    const subModel = runs.map((run) => run.evaluatorOf(key)?.sub_model).find(Boolean);
    return card(subModel ? `${subModel}: ${key}` : key,
      plot(key, lines.filter((one) => one.data.length > 0), horizontal.axis(),
           axis("", {type: logarithmic.checked ? "logarithmic" : "linear", ticks: {maxTicksLimit: 8}})));
  });
  const grid = box(keys.length === 3 || keys.length > 4 ? "grid small" : "grid", plots());
  const controls = box("controls", runs.length > 1 && dataLabel, alongLabel,
                       element("label", {}, logarithmic, "Logarithmic scale"));
  controls.addEventListener("change", () => redraw(grid, plots()));
  return [controls, grid];
}
