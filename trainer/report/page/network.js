// The network as a diagram: layers in rows, with the data at the top.

const NODE = {width: 172, height: 44, gapAcross: 16, gapDown: 26};
const MOST_SIBLINGS = 5;
const MOST_NODES = 300;

/** The layers that only carry values into and out of a recurrent group give way to edges. */
function nodesOf(layers) {
  const byName = new Map(layers.map((layer) => [layer.name, layer]));
  const isLink = (layer) => layer.type.endsWith("_agent") && layer.inputs.length === 1;
  const source = (name) => {
    for (let links = 0; links < 32 && byName.has(name) && isLink(byName.get(name)); ++links) {
      name = byName.get(name).inputs[0];
    }
    return name;
  };
  const nodes = new Map(layers.filter((layer) => !isLink(layer))
    .map((layer) => [layer.name, {...layer, count: 1}]));
  for (const node of nodes.values()) {
    node.inputs = distinct(node.inputs.map((name) => nodes.get(source(name)))).filter(Boolean);
    node.remembers = node.remembers && nodes.get(source(node.remembers));
    if (node.remembers) node.type = node.remembers === node ? "static input" : "memory";
  }
  return [...nodes.values()];
}

function findReaders(nodes) {
  nodes.forEach((node, index) => Object.assign(node, {index, readers: []}));
  for (const node of nodes) for (const input of node.inputs) input.readers.push(node);
}

/** The first of `group` stands for all of it. Returns the nodes that are left. */
function mergeNodes(nodes, group, changes) {
  const members = new Set(group);
  const [first] = group;
  Object.assign(first, {
    inputs: group.flatMap((node) => node.inputs).filter((input) => !members.has(input)),
    parameters: sum(group.map((node) => node.parameters)),
    count: sum(group.map((node) => node.count)),
    size: group.every((node) => node.size === first.size) ? first.size : 0,
  }, changes);
  const left = nodes.filter((node) => node === first || !members.has(node));
  for (const node of left) {
    node.inputs = distinct(node.inputs.map((input) => members.has(input) ? first : input));
    if (members.has(node.remembers)) node.remembers = first;
  }
  return left;
}

/** Many layers of one kind with the same readers become one node, and so does a long middle. */
function simplify(nodes) {
  for (let round = 0; round < 50; ++round) {
    findReaders(nodes);
    const kindOf = (node) =>
      JSON.stringify([node.type, node.sub_model, node.readers.map((reader) => reader.index)]);
    const crowd = [...groupBy(nodes, kindOf).values()].find((group) => group.length > MOST_SIBLINGS);
    if (!crowd) break;
    nodes = mergeNodes(nodes, crowd, {name: `${crowd[0].name}, …`});
  }
  if (nodes.length > MOST_NODES) {
    nodes = mergeNodes(nodes, nodes.slice(MOST_NODES / 2, 1 - MOST_NODES / 2),
                       {name: "⋯", type: "more layers", activation: "", sub_model: ""});
  }
  findReaders(nodes);
  return nodes;
}

/** A layer lies below all that it reads, and as near as it can to what reads it. */
function rowsOf(nodes) {
  const rowOf = (node) => {
    if (node.row === undefined) {
      node.row = 0;  // merged nodes may form a cycle
      node.row = largest(node.inputs.map((input) => rowOf(input) + 1));
    }
    return node.row;
  };
  nodes.forEach(rowOf);
  for (const node of [...nodes].sort((a, b) => b.row - a.row)) {
    if (node.readers.length === 0) continue;
    node.row = Math.max(node.row, Math.min(...node.readers.map((reader) => reader.row)) - 1);
  }
  return [...groupBy(nodes, (node) => node.row)].sort(([a], [b]) => a - b).map(([, row]) => row);
}

/** Moves a row's nodes towards their neighbours, in runs that are centred where they collide. */
function placeRow(row, neighboursOf) {
  const roomOf = (node) => (node.isWaypoint ? 0 : NODE.width) + NODE.gapAcross;
  const mean = (values) => sum(values) / values.length;
  for (const node of row) {
    const neighbours = neighboursOf(node);
    if (neighbours.length > 0) node.x = mean(neighbours.map(({x}) => x));
  }
  row.sort((a, b) => a.x - b.x);
  const runs = [];
  for (const node of row) {
    let run = {nodes: [node], room: roomOf(node), left: node.x - roomOf(node) / 2};
    while (runs.length > 0 && runs.at(-1).left + runs.at(-1).room > run.left) {
      const before = runs.pop();
      const nodes = [...before.nodes, ...run.nodes];
      const pulls = before.left * before.nodes.length + (run.left - before.room) * run.nodes.length;
      run = {nodes, room: before.room + run.room, left: pulls / nodes.length};
    }
    runs.push(run);
  }
  for (let {nodes, left} of runs) {
    for (const node of nodes) {
      node.x = left + roomOf(node) / 2;
      left += roomOf(node);
    }
  }
}

/** An output that skips rows gets a waypoint in each, so that it passes beside the nodes. */
function routeEdges(rows) {
  const edges = [];
  const link = (upper, lower) => {
    edges.push([upper, lower]);
    upper.below.push(lower);
    lower.above.push(upper);
  };
  const nodes = rows.flat();
  rows.forEach((row, index) => row.forEach((node) =>
    Object.assign(node, {row: index, x: 0, above: [], below: []})));
  for (const node of nodes) {
    let end = node;
    for (const reader of [...node.readers].sort((a, b) => a.row - b.row)) {
      while (end.row + 1 < reader.row) {
        const waypoint = {row: end.row + 1, x: 0, above: [], below: [], isWaypoint: true};
        rows[waypoint.row].push(waypoint);
        link(end, waypoint);
        end = waypoint;
      }
      link(end, reader);
    }
  }
  return edges;
}

function layOut(nodes) {
  const rows = rowsOf(nodes);
  const edges = routeEdges(rows);
  for (let sweep = 0; sweep < 4; ++sweep) {
    for (const row of rows) placeRow(row, (node) => node.above);
    for (const row of [...rows].reverse()) placeRow(row, (node) => node.below);
  }
  const all = rows.flat();
  const left = all.reduce((least, {x}) => Math.min(least, x), Infinity);
  for (const node of all) {
    node.x += NODE.width / 2 + 2 - left;
    node.y = 2 + node.row * (NODE.height + NODE.gapDown);
  }
  return {edges, width: largest(all.map(({x}) => x)) + NODE.width / 2 + 44,
          height: largest(all.map(({y}) => y)) + NODE.height + 2};
}

function drawEdge([from, to]) {
  const middle = (from.y + NODE.height + to.y) / 2;
  return shape("path", {
    class: to.isWaypoint ? "edge" : "edge arriving",
    d: `M${from.x},${from.y + NODE.height} C${from.x},${middle} ${to.x},${middle - 4} ` +
       `${to.x},${to.y - 4} V${to.isWaypoint ? to.y + NODE.height : to.y}`,
  });
}

function drawMemory(node) {
  const side = ({x, y}, away) => `${x + NODE.width / 2 + away},${y + NODE.height / 2}`;
  const from = node.remembers;
  return shape("path", {class: "edge arriving memory",
                        d: `M${side(from, 0)} C${side(from, 50)} ${side(node, 50)} ${side(node, 0)}`});
}

function drawNode(node, color) {
  const name = node.sub_model ? node.name.replace(/@.*/, "") : node.name;
  const activation = node.activation === "linear" ? "" : node.activation;
  const kind = node.count > 1 ? `${node.count} × ${node.type}` : node.type;
  const detail = [kind, node.size > 0 && whole(node.size), activation].filter(Boolean).join(" · ");
  return shape("g", {transform: `translate(${node.x},${node.y})`},
    shape("title", {}, `${node.name}\n${detail}\n${counted(node.parameters, "parameter")}`),
    shape("rect", {x: -NODE.width / 2, width: NODE.width, height: NODE.height,
                   rx: node.type === "data" ? 20 : 7, fill: color}),
    shape("text", {class: "name", y: 19}, shorten(name, 21)),
    shape("text", {class: "detail", y: 34}, shorten(detail, 29)));
}

function networkOf(run) {
  const TINTS = ["#fdeedd", "#e2f4ea", "#efe8fb", "#fce6ea", "#def3f6"];
  const {layers, parameters} = run.start;
  const nodes = simplify(nodesOf(layers));
  const subModels = distinct(nodes.map((node) => node.sub_model)).filter(Boolean);
  const tintOf = (subModel) => TINTS[subModels.indexOf(subModel) % TINTS.length];
  const colorOfNode = (node) => tintOf(node.sub_model) ?? (node.parameters > 0 ? "#e4edfb" : "#f5f6f8");
  const {edges, width, height} = layOut(nodes);
  const arrow = shape("marker",
    {id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto"},
    shape("path", {d: "M0,0 L8,4 L0,8 z"}));
  return [
    note(`${counted(layers.length, "layer")} and ${counted(parameters, "parameter")}. ` +
         "Blue layers have parameters" + (subModels.length > 0 ? ", and other colours mark sub-models." : ".")),
    card("",
      subModels.length > 0 &&
        box("controls", subModels.map((name) => element("span", {}, swatch(tintOf(name)), name))),
      box("scroll tall", shape("svg",
        {class: "diagram", role: "img", "aria-label": "The network", viewBox: `0 0 ${width} ${height}`,
         style: `width: clamp(${0.55 * width}px, 100%, ${width}px)`},
        shape("defs", {}, arrow), edges.map(drawEdge),
        nodes.filter((node) => node.remembers && node.remembers !== node).map(drawMemory),
        nodes.map((node) => drawNode(node, colorOfNode(node)))))),
  ];
}
