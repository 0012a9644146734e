// Confusion matrices, and the plots of a classifier's probabilities.

/** For each bin, what is predicted if its lowest probability is the threshold. */
function thresholdsOf(curve) {
  let wrong = 0;
  let found = 0;
  const steps = curve.bins.map(([lowest, negatives, positives]) =>
    ({threshold: lowest, wrong: wrong += negatives, found: found += positives}));
  return {steps, negatives: wrong, positives: found};
}

function rocPoints(curve) {
  const {steps, negatives, positives} = thresholdsOf(curve);
  if (negatives === 0 || positives === 0) return [];
  return [{x: 0, y: 0}, ...steps.map(({threshold, wrong, found}) => ({
    x: wrong / negatives, y: found / positives,
    text: `Threshold ${number(threshold)}, false positive rate ${number(wrong / negatives)}`,
  }))];
}

function precisionPoints(curve) {
  const {steps, positives} = thresholdsOf(curve);
  if (positives === 0) return [];
  const points = steps.map(({threshold, wrong, found}) => ({
    x: found / positives, y: found / (found + wrong),
    text: `Threshold ${number(threshold)}, recall ${number(found / positives)}`,
  }));
  return [{x: 0, y: points[0].y}, ...points];
}

/** A point for each tenth of the scale or of the rows, with enough rows to mean something. */
function calibrationPoints(curve) {
  const {negatives, positives} = thresholdsOf(curve);
  const total = negatives + positives;
  const fewest = Math.min(25, total / 5);
  const groups = [];
  for (const [lowest, others, hits, scores] of curve.bins) {
    const tenth = Math.floor(10 * lowest);
    const last = groups.at(-1);
    if (!last || (last.rows >= fewest && (last.rows >= total / 10 || tenth !== last.tenth))) {
      groups.push({rows: 0, hits: 0, scores: 0});
    }
    const group = groups.at(-1);
    Object.assign(group, {tenth, rows: group.rows + others + hits, hits: group.hits + hits,
                          scores: group.scores + scores});
  }
  return groups.map(({rows, hits, scores}) => ({
    x: scores / rows, y: hits / rows,
    text: `${counted(rows, "row")} at a probability of ${number(scores / rows)}`,
  }));
}

/** Both arguments list {name, color, curve}. */
function probabilityPlots(ranked, calibrated) {
  if (ranked.length === 0) return null;
  const unit = (title) => axis(title, {min: 0, max: 1, ticks: {stepSize: 0.2}});
  const diagonal = () => line("", "#b7bfca", [{x: 0, y: 0}, {x: 1, y: 1}],
                              {borderWidth: 1, borderDash: [4, 4], pointRadius: 0});
  const lines = (pointsOf, figure) => ranked.map(({name, color, curve}) =>
    line(`${shorten(name, 22)} (${curve[figure]?.toFixed(3) ?? "–"})`, color, pointsOf(curve),
         {pointRadius: 0, borderWidth: ranked.length > 4 ? 1.3 : 2, clip: 3}));
  const calibration = calibrated.map(({name, color, curve}) =>
    line(name, color, calibrationPoints(curve), {clip: 5}));
  return box("grid small",
    card("ROC", note("In brackets, the area under the curve."),
      plot("ROC", [...lines(rocPoints, "auc"), diagonal()],
           unit("False positive rate"), unit("True positive rate"))),
    card("Precision and recall", note("In brackets, the average precision."),
      plot("Precision", lines(precisionPoints, "average_precision"),
           unit("Recall"), unit("Precision"))),
    card("Calibration", note("On the diagonal, probabilities come true."),
      plot("Calibration", [...calibration, diagonal()],
           unit("Predicted probability"), unit("Observed share"))));
}

function confusionMatrix(names, cells) {
  const isDense = names.length > 8;
  const isUpright = names.some((name) => name.length > (names.length > 4 ? 3 : 9));
  const heading = (name, classes) =>
    element("th", {title: name}, element("span", {class: classes}, shorten(name, 20)));
  const rows = cells.map((row, truth) => {
    const total = sum(row);
    return element("tr", {}, heading(names[truth], ""), row.map((count, guess) => {
      const share = count / total || 0;
      const tint = count === 0 ? "#f5f6f8"
        : `rgba(${truth === guess ? "37, 99, 201" : "214, 92, 36"}, ${0.07 + 0.93 * share})`;
      return element("td", {
        style: `background: ${tint}; color: ${share > 0.6 ? "#fff" : "inherit"}`,
        title: `${names[truth]}, predicted as ${names[guess]}: ${whole(count)} (${percent(share)})`,
      }, count > 0 || !isDense ? whole(count) : "");
    }));
  });
  const side = Math.max(24, Math.min(84, Math.floor(330 / names.length)));
  return box("scroll",
    element("table", {class: `matrix ${isDense ? "dense" : ""}`, style: `--cell: ${side}px`},
      element("thead", {}, element("tr", {},
        element("th", {class: "corner"}, "Predicted →", element("br", {}), "True ↓"),
        names.map((name) => heading(name, isUpright ? "upright" : "")))),
      element("tbody", {}, rows)));
}

function classTable(classes) {
  return table(["Class", "Rows", "Precision", "Recall", "F1"],
    classes.map(({name, rows, predicted, right}) =>
      [name, whole(rows), percent(right / predicted), percent(right / rows),
       percent(2 * right / (rows + predicted))]));
}

/** With two classes, the reader can try other thresholds. */
function thresholdControl(classifier, saved, matrix, byClass) {
  const {steps, negatives, positives} = thresholdsOf(classifier.curves[0]);
  const names = classifier.classes.map(({name}) => name);
  const [[, wrong], [, found]] = classifier.confusion;
  const even = {threshold: 0.5, wrong, found};
  const all = [...steps.filter(({threshold}) => threshold !== 0.5), even]
    .sort((a, b) => a.threshold - b.threshold);
  const slider = element("input", {type: "range", max: all.length - 1, value: all.indexOf(even)});
  const shown = element("output", {}, number(0.5));
  const show = () => {
    const step = all[slider.value];
    const cells = [[negatives - step.wrong, step.wrong], [positives - step.found, step.found]];
    shown.textContent = number(step.threshold);
    redraw(matrix, confusionMatrix(names, cells));
    redraw(byClass, classTable(names.map((name, id) => ({
      name, rows: sum(cells[id]), predicted: cells[0][id] + cells[1][id], right: cells[id][id],
    }))));
  };
  slider.addEventListener("input", show);
  const button = element("button", {}, `Go near the saved one, ${number(saved)}`);
  button.addEventListener("click", () => {
    slider.value = Math.max(0, all.findLastIndex(({threshold}) => threshold <= saved));
    show();
  });
  return box("controls", element("label", {}, "Threshold", slider, shown),
             Number.isFinite(saved) && button);
}

function classCards(classifier, {best}) {
  const {classes, confusion, curves} = classifier;
  const unlisted = classifier.class_count - classes.length;
  const byClass = box("", classTable(classes));
  const classCard = card("By class", unlisted > 0 &&
    note(`The ${classes.length} most frequent of ${whole(classifier.class_count)}.`), byClass);
  if (confusion.length === 0) return classCard;
  const names = classes.map(({name}) => name);
  if (unlisted > 0) names.push(counted(unlisted, "other"));
  const matrix = box("", confusionMatrix(names, confusion));
  const matrixCard = card("Confusion matrix", note("Shaded by the share of the true class."), matrix,
    names.length === 2 && curves.length === 1 &&
      thresholdControl(classifier, best?.threshold, matrix, byClass));
  return names.length > 12 ? [matrixCard, classCard] : box("grid", matrixCard, classCard);
}

function describeClassifier(classifier, record) {
  const {rows, right, rows_left_out: leftOut, confusion} = classifier;
  return `${capitalised(record.data)} data at ${momentOf(record)}: ` +
    (leftOut > 0 ? `the first ${whole(rows)} of ${whole(rows + leftOut)} rows` : counted(rows, "row")) +
    `, of which ${percent(right / rows)} ${confusion.length > 0 ? "are" : "have every label"} right.`;
}

function classifiersOfRun(run) {
  const record = run.result("classifiers");
  return record?.classifiers.map((classifier) => {
    const {curves, confidence} = classifier;
    const ranked = curves.map((curve, index) =>
      ({name: curve.name || "All classes", color: colorOf(index), curve}));
    const calibrated =
      confidence ? [{name: "The likeliest class", color: colorOf(0), curve: confidence}] : ranked;
    return [element("h3", {}, `${classifier.prediction} against ${classifier.label}`),
            note(describeClassifier(classifier, record)), classCards(classifier, run),
            probabilityPlots(ranked, calibrated)];
  });
}

/** For each label that runs share, one line a run. Several classes show as the likeliest one. */
function classifiersOfRuns(runs) {
  const entries = runs.flatMap((run) => {
    const record = run.result("classifiers");
    return (record?.classifiers ?? []).map((classifier) => ({run, record, classifier}));
  });
  return [...groupBy(entries, ({classifier}) => classifier.label)].map(([label, group]) => {
    const lines = group.map(({run, classifier: {curves, confidence}}) =>
      ({name: run.name, color: run.color, curve: confidence ?? (curves.length === 1 && curves[0])}))
      .filter(({curve}) => curve);
    return [
      element("h3", {}, `Predicting ${label}`),
      group.some(({classifier}) => classifier.confidence) &&
        note("With more than two classes, the plots tell by its probability whether the likeliest is right."),
      probabilityPlots(lines, lines),
      group.map(({run, record, classifier}) => element("details", {class: "card"},
        element("summary", {}, labelOf(run)), note(describeClassifier(classifier, record)),
        classCards(classifier, run))),
    ];
  });
}
