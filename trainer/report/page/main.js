// Puts the page together.

function pageOfRun(run) {
  return {
    title: run.name,
    badge: statusOf(run),
    sections: [
      ["Summary", summaryOfRun(run)],
      ["Learning curves", learningCurves([run])],
      ["Evaluators", evaluatorsOfRun(run)],
      ["Classification", classifiersOfRun(run)],
      ["Network", networkOf(run)],
      ["Time by layer", timesOf(run)],
      ["Settings", settingsOfRun(run)],
    ],
  };
}

function pageOfRuns(runs) {
  return {
    title: `${runs.length} runs compared`,
    sections: [
      ["Summary", summaryOfRuns(runs)],
      ["Learning curves", learningCurves(runs)],
      ["Evaluators", evaluatorsOfRuns(runs)],
      ["Classification", classifiersOfRuns(runs)],
      ["What differs", differences(runs)],
    ],
  };
}

function showPage() {
  const runs = JSON.parse(document.getElementById("runs").textContent)
    .map((run, index) => new Run(run, index));
  const {title, badge, sections} = runs.length === 1 ? pageOfRun(runs[0]) : pageOfRuns(runs);
  const shown = sections.filter(([, content]) => content && content.length !== 0);
  const idOf = (heading) => heading.toLowerCase().replaceAll(" ", "-");
  const date = new Date(1000 * largest(runs.map((run) => run.time)))
    .toLocaleString("en-GB", {dateStyle: "long", timeStyle: "short"});

  document.title = `${title} · Training report`;
  document.body.append(
    element("header", {}, box("eyebrow", "Training report"),
      box("title", element("h1", {}, title), badge),
      note(`${distinct(runs.map((run) => run.start.config)).join(", ")} · ${date}`)),
    element("nav", {}, shown.map(([heading]) => element("a", {href: `#${idOf(heading)}`}, heading))),
    element("main", {}, shown.map(([heading, content]) =>
      element("section", {id: idOf(heading)}, element("h2", {}, heading), content))),
    element("footer", {}, `Trained with ${runs[0].start.program}. Plots by Chart.js, under the MIT licence.`));
  drawPlots();
}

showPage();
