// The tables: the summary, the evaluators, the times and the settings.

function summaryOfRun(run) {
  const {results, best, end} = run;
  const data = ["validation", "test", "training"].find((kind) => results.has(kind));
  const keys = distinct([best?.figure, ...run.mainKeys.slice(1), "cost"])
    .filter((key) => run.keys.includes(key)).slice(0, 4);
  const figure = (key) => {
    const test = data === "validation" && valueOf(results.get("test"), key);
    return tile(shorten(key, 44), number(valueOf(results.get(data), key)),
                `in ${data}`, Number.isFinite(test) && `${number(test)} in test`);
  };
  const samples = run.last("training")?.samples;
  return [
    data && note(`The figures are those of ${run.resultName}` +
                 (best ? `, chosen by ${best.figure}.` : ".") + " Passes count from 0."),
    box("grid tiles", data && keys.map(figure),
      Number.isFinite(best?.threshold) &&
        tile("Threshold", number(best.threshold), "saved with the model"),
      tile("Passes", whole(run.passes), samples && `of ${counted(samples, "sample")}`),
      tile("Time", duration(run.seconds), counted(run.start.parameters, "parameter"))),
    end?.message && (end.status === "failed" ? card("The error", element("pre", {}, end.message))
                                             : note(capitalised(end.message), ".")),
    !end && note("The run was still going when this page was written, or it had been killed."),
  ];
}

function summaryOfRuns(runs) {
  return card("", table(["Run", "Status", "Passes", "Best pass", "Time", "Parameters"],
    runs.map((run) => [labelOf(run), statusOf(run), whole(run.passes),
                       run.best ? whole(run.best.pass) : "–", duration(run.seconds),
                       whole(run.start.parameters)]), 2));
}

function evaluatorsOfRun(run) {
  const {results} = run;
  if (results.size === 0) return null;
  const groups = groupBy(run.keys, (key) => run.evaluatorOf(key)?.sub_model ?? "");
  const row = (key) => [key, run.evaluatorOf(key)?.type, run.evaluatorOf(key)?.input,
                        ...[...results.values()].map((record) => number(valueOf(record, key)))];
  const headings = ["Figure", "Type", "Layer", ...[...results.keys()].map(capitalised)];
  return [
    note(`At ${run.resultName}.`),
    [...groups].map(([subModel, keys]) =>
      card(subModel ? `Sub-model ${subModel}` : groups.size > 1 && "The whole model",
           table(headings, keys.map(row), 3, [1, 2]))),
  ];
}

function evaluatorsOfRuns(runs) {
  const keys = distinct(runs.flatMap((run) => run.keys));
  const tables = ["validation", "test", "training"].map((data) => {
    const records = runs.map((run) => run.results.get(data));
    return records.some(Boolean) && card(capitalised(data), table(["Run", ...keys],
      runs.map((run, index) =>
        [labelOf(run), ...keys.map((key) => number(valueOf(records[index], key)))])));
  });
  return [note("At each run's best pass, or else its last."), tables];
}

function timesOf(run) {
  const MOST_ROWS = 20;
  const record = run.last("times");
  if (!record) return null;
  const secondsOf = ({forward = 0, backward = 0, other = 0}) => forward + backward + other;
  const layers = [...record.layers].sort((a, b) => secondsOf(b) - secondsOf(a));
  const rest = layers.splice(MOST_ROWS);
  if (rest.length > 0) {
    layers.push({name: counted(rest.length, "more layer"), forward: sum(rest.map((one) => one.forward)),
                 backward: sum(rest.map((one) => one.backward))});
  }
  const rows = [...layers, {name: "Updates", other: record.updates},
                {name: "Waiting for data", other: record.waiting_for_data}];
  const total = record.seconds - record.since;
  const longest = largest(rows.map(secondsOf));
  const colors = {forward: colorOf(0), backward: "#8fb3ee", other: "#a9b2bf"};
  const bar = (row) => box("bar", Object.entries(colors).map(([part, color]) =>
    element("div", {style: `width: ${100 * (row[part] ?? 0) / longest}%; background: ${color}`})));
  const hasGroups = rows.some(({type}) => type === "recurrent_layer_group");
  const typeOf = ({type = ""}) => shorten(distinct(type.split(" + ")).join(" + "), 26);
  const time = (seconds) => seconds === undefined ? "" : duration(seconds);
  return [
    note(`Shares are of the run's ${record.since > 0 ? "last " : ""}${duration(total)}. ` +
         "Layers that ran as one are joined by +. Validation and tests count as forward time." +
         (hasGroups ? " A recurrent group's time includes that of its steps' layers." : "")),
    card("", table(
      ["Layer", "Type", "Share", "", [swatch(colors.forward), "Forward"],
       [swatch(colors.backward), "Backward"], "Total"],
      rows.map((row) => [row.name, typeOf(row), percent(secondsOf(row) / total), bar(row),
                         time(row.forward), time(row.backward), time(secondsOf(row))]), 2, [1, 3, 4, 5])),
  ];
}

/** The flags, and the config's fields under names such as "opt_config.batch_size". */
function settingsOf({start}) {
  const settings = new Map([["config", start.config], ["seed", start.seed]]);
  for (const [name, value] of Object.entries(start.flags)) {
    if (!settings.has(name)) settings.set(`--${name}`, value);
  }
  const path = [];
  const seen = new Map();
  for (const text of start.settings.split("\n").map((one) => one.trim()).filter(Boolean)) {
    const [, name, value] = text.match(/^(\w+)(?:: (.*)| \{)$/s) ?? [];
    const key = [...path, name].join(".");
    if (!name) {
      path.pop();
    } else if (value === undefined) {
      seen.set(key, (seen.get(key) ?? 0) + 1);
      path.push(seen.get(key) > 1 ? `${name}#${seen.get(key)}` : name);
    } else {
      settings.set(key, settings.has(key) ? `${settings.get(key)}, ${value}` : value);
    }
  }
  return settings;
}

function settingsOfRun(run) {
  const {config, seed, flags, settings} = run.start;
  const words = Object.entries({config, seed, ...flags}).map(([name, value]) => `--${name}=${value}`);
  return [card("Flags", element("pre", {}, words.join(" "))),
          card("Data and optimizer", element("pre", {}, settings))];
}

function differences(runs) {
  const all = runs.map((run) => {
    const settings = settingsOf(run);
    for (const {name, type, size, activation} of run.start.layers) {
      settings.set(`layer ${name}`, [type, size, activation].filter(Boolean).join(" · "));
    }
    settings.delete("--save_dir");
    return settings;
  });
  const rows = distinct(all.flatMap((settings) => [...settings.keys()]))
    .map((key) => [key, ...all.map((settings) => settings.get(key) ?? "–")])
    .filter(([, ...values]) => distinct(values).length > 1);
  if (rows.length === 0) return note("The runs have the same settings and layers.");
  return card("", table(["Setting", ...runs.map(labelOf)], rows, runs.length + 1));
}
