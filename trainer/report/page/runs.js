// A run, from its records in metrics.jsonl.

const DATA = ["training", "validation", "test"];
const capitalised = (word) => word[0].toUpperCase() + word.slice(1);
const endsPass = (record) => record.batch === undefined;
const momentOf = (record) =>
  endsPass(record) ? `pass ${record.pass}` : `pass ${record.pass}, batch ${whole(record.batch)}`;

function valueOf(record, key) {
  if (!record) return undefined;
  if (key === "cost") return record.cost;
  return Object.hasOwn(record.evaluators, key) ? record.evaluators[key] : undefined;
}

class Run {
  constructor({name, records}, index) {
    this.name = name;
    this.color = colorOf(index);
    this.byType = groupBy(records, (record) => record.type);
    this.start = this.last("run");
    this.best = this.last("best");
    this.end = records.at(-1).type === "end" ? records.at(-1) : undefined;
    this.status = this.end?.status ?? "unfinished";
    this.seconds = largest(records.map((record) => record.seconds));
    this.time = records.at(-1).time;
    this.passes = (this.last("training")?.pass ?? -1) + 1;
    this.batchesByPass = new Map(this.all("training").map(({pass, batches}) => [pass, batches]));
    const figures = ["batches", ...DATA].flatMap((type) => this.all(type));
    this.keys = distinct(figures.flatMap((record) => ["cost", ...Object.keys(record.evaluators)]));
  }

  all(type) { return this.byType.get(type) ?? []; }
  last(type) { return this.all(type).at(-1); }

  /** The record that stands for the run: the best pass's, or else the last. */
  result(type) {
    const ofBest = (record) => endsPass(record) && record.pass === this.best?.pass;
    return this.all(type).findLast(ofBest) ?? this.last(type);
  }

  get resultName() {
    if (this.best) return `the best pass, ${this.best.pass}`;
    return this.passes > 0 ? `the last pass, ${this.passes - 1}` : "the latest batches";
  }

  /** The kinds of data that have figures, and the record of each. */
  get results() {
    const resultOf = (data) => this.result(data) ?? (data === "training" && this.last("batches"));
    return new Map(DATA.map((data) => [data, resultOf(data)]).filter(([, record]) => record));
  }

  /** The end of pass p lies at p + 1. */
  passesDone(record) {
    if (endsPass(record)) return record.pass + 1;
    const batches = this.batchesByPass.get(record.pass) ?? this.last("training")?.batches;
    return record.pass + Math.min(1, record.batch / (batches ?? Infinity));
  }

  evaluatorOf(key) {
    const {evaluators} = this.start;
    return evaluators.find(({name}) => name === key) ??
           evaluators.find(({name}) => name === key.slice(0, key.lastIndexOf(".")));
  }

  /** Counts and the parts of a figure are listed, but not worth a plot. */
  get mainKeys() {
    const minor = /\.(\w+_(chunks|pairs)|(dele|inser|substitu)tion_error|micro-average-.*)$/;
    return this.keys.filter((key) => !minor.test(key) || key === this.best?.figure);
  }
}

function statusOf(run) {
  const tones = new Map([["finished", "good"], ["stopped early", "good"], ["failed", "bad"]]);
  return element("span", {class: `status ${tones.get(run.status) ?? ""}`}, capitalised(run.status));
}

const labelOf = (run) => [swatch(run.color), run.name];
