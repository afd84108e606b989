// A directed graph. Its nodes are ordinary links, so they take the focus and their text is text.
import { Graph as Layout, layout } from "../vendor/dagre.js";
import { html, useLayoutEffect, useMemo, useRef } from "../vendor/preact.js";

const LABEL_LETTERS = 26;
const LETTER_WIDTH = 6.2;
// A graph shrinks this far to fit its frame, and then scrolls.
const LEAST_ZOOM = 0.75;

const cut = (text) => (text.length > LABEL_LETTERS ? `${text.slice(0, LABEL_LETTERS - 1)}…` : text);

function arrange(nodes, edges, direction, [width, height]) {
  const graph = new Layout({ multigraph: true });
  graph.setGraph({
    rankdir: direction,
    nodesep: 14,
    edgesep: 8,
    ranksep: 44,
    marginx: 16,
    marginy: 20,
  });
  // Numbers, as the layout keeps names in plain objects, where "constructor" is taken.
  const places = new Map(nodes.map((node, n) => [node.id, `n${n}`]));
  for (const place of places.values()) graph.setNode(place, { width, height });
  const routes = edges.map(({ from, to, label }, n) => {
    const route = { width: cut(label).length * LETTER_WIDTH, height: 14, labelpos: "c" };
    graph.setEdge(places.get(from), places.get(to), route, `e${n}`);
    return route;
  });
  layout(graph);
  return {
    ...graph.graph(),
    boxes: [...places.values()].map((place) => graph.node(place)),
    routes,
  };
}

/** Through the first and last point, with the corners between rounded off. */
function curve([first, ...rest]) {
  const bends = rest.slice(0, -1).map(({ x, y }, n) => {
    const next = rest[n + 1];
    const end = n === rest.length - 2 ? next : { x: (x + next.x) / 2, y: (y + next.y) / 2 };
    return `Q${x} ${y} ${end.x} ${end.y}`;
  });
  return `M${first.x} ${first.y}${bends.join("")}`;
}

/** Nodes are `{id, href, tone, content}`, and edges `{from, to, label, dashed}`. */
export function Graph({ nodes, edges, current, direction, size }) {
  const shape = JSON.stringify([nodes.map((node) => node.id), edges]);
  const { width, height, boxes, routes } = useMemo(
    () => arrange(nodes, edges, direction, size),
    [shape],
  );
  const frame = useRef();
  const zoom = () => Math.max(LEAST_ZOOM, Math.min(1, (frame.current.clientWidth - 2) / width));
  useLayoutEffect(() => {
    const fit = () => (frame.current.firstElementChild.style.zoom = zoom());
    fit();
    addEventListener("resize", fit);
    return () => removeEventListener("resize", fit);
  }, [width]);
  useLayoutEffect(() => {
    const box = boxes[nodes.findIndex((node) => node.id === current)];
    const { clientWidth, clientHeight } = frame.current;
    if (box)
      frame.current.scrollTo(box.x * zoom() - clientWidth / 2, box.y * zoom() - clientHeight / 2);
  }, [current]);

  const drawEdge = ({ dashed }, n) =>
    html`<path class="edge ${dashed ? "dashed" : ""}" d=${curve(routes[n].points)} marker-end="url(#arrow)" />`;
  const drawLabel = ({ label }, n) =>
    html`<text x=${routes[n].x} y=${routes[n].y}><title>${label}</title>${cut(label)}</text>`;
  const drawNode = ({ id, href, tone, content }, n) => {
    const { x, y, width, height } = boxes[n];
    const [left, top] = [`${x - width / 2}px`, `${y - height / 2}px`];
    return html`<a
      key=${id} class="node ${tone}" href=${href} aria-current=${id === current ? "true" : null}
      data-row style=${{ left, top, width: `${width}px`, height: `${height}px` }}
    >${content}</a>`;
  };
  return html`<div class="graph" ref=${frame}>
    <div style=${{ width: `${width}px`, height: `${height}px` }}>
      <svg width=${width} height=${height}>
        <marker id="arrow" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">
          <path d="M0 0 6 3 0 6z" />
        </marker>
        ${edges.map(drawEdge)}${edges.map(drawLabel)}
      </svg>
      ${nodes.map(drawNode)}
    </div>
  </div>`;
}
