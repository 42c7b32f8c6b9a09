// The map of answers: fetching it, zooming and panning. Its view is kept for the Back button.
import { api, sleep } from "./api.js";

const MAX_ZOOM = 128;
const RADIUS_PX = 4;
const DRAG_PX = 4; // A pointer that moves less than this is clicking.
const box = document.getElementById("map");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class View {
  constructor(svg) {
    const { width, height } = svg.viewBox.baseVal;
    Object.assign(this, { svg, width, height, circles: svg.querySelectorAll("circle") });
    this.show(history.state?.map ?? { x: 0, y: 0, zoom: 1 });
  }

  /** The map's units in a pixel of the screen. */
  get unit() {
    return this.width / this.zoom / this.svg.getBoundingClientRect().width;
  }

  /** Shows the part whose top left corner is (x, y). */
  show({ x = this.x, y = this.y, zoom = this.zoom } = {}) {
    const [width, height] = [this.width / zoom, this.height / zoom];
    Object.assign(this, { x: clamp(x, 0, this.width - width), y: clamp(y, 0, this.height - height), zoom });
    this.svg.setAttribute("viewBox", [this.x, this.y, width, height].join(" "));
    this.svg.classList.toggle("zoomed", zoom > 1);
    const radius = RADIUS_PX * this.unit;
    if (radius !== this.radius) for (const circle of this.circles) circle.setAttribute("r", radius);
    this.radius = radius;
  }

  /** The spot under the pointer of `event`, or else the middle, stays where it is. */
  zoomBy(factor, event) {
    const { left, top, width, height } = this.svg.getBoundingClientRect();
    const [across, down] = event ? [event.clientX - left, event.clientY - top] : [width / 2, height / 2];
    const zoom = clamp(this.zoom * factor, 1, MAX_ZOOM);
    const shift = this.unit * (1 - this.zoom / zoom);
    this.show({ x: this.x + across * shift, y: this.y + down * shift, zoom });
  }

  panBy(rightPx, downPx) {
    this.show({ x: this.x + rightPx * this.unit, y: this.y + downPx * this.unit });
  }

  remember() {
    history.replaceState({ map: { x: this.x, y: this.y, zoom: this.zoom } }, "");
  }
}

function followWheelAndKeys(view) {
  const keys = {
    "+": () => view.zoomBy(2),
    "=": () => view.zoomBy(2),
    "-": () => view.zoomBy(1 / 2),
    0: () => view.zoomBy(0),
    ArrowLeft: () => view.panBy(-60, 0),
    ArrowRight: () => view.panBy(60, 0),
    ArrowUp: () => view.panBy(0, -60),
    ArrowDown: () => view.panBy(0, 60),
  };
  for (const button of box.querySelectorAll("[data-key]")) {
    button.addEventListener("click", keys[button.dataset.key]);
  }
  box.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(keys, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
  });
  view.svg.addEventListener("dblclick", (event) => view.zoomBy(2, event));
  view.svg.addEventListener("wheel", (event) => {
    // The wheel scrolls the page past a whole map. A trackpad's pinch comes as Ctrl and the wheel.
    if (view.zoom === 1 && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    view.zoomBy(2 ** (-clamp(event.deltaY, -50, 50) / 100), event);
  });
}

function followDrags(view) {
  const { svg } = view;
  let last = null;
  svg.addEventListener("dragstart", (event) => event.preventDefault());
  svg.addEventListener("pointerdown", (event) => (last = event.isPrimary ? event : null));
  svg.addEventListener("pointermove", (event) => {
    if (!event.buttons) last = null;
    if (!last) return;
    const [right, down] = [last.clientX - event.clientX, last.clientY - event.clientY];
    if (!svg.hasPointerCapture(event.pointerId) && Math.hypot(right, down) < DRAG_PX) return;
    svg.setPointerCapture(event.pointerId); // The click that ends a drag now opens no answer.
    view.panBy(right, down);
    last = event;
  });
}

async function fetched() {
  let answer;
  while (!(answer = await api("map")).html) await sleep(500);
  return answer.html;
}

try {
  box.innerHTML = await fetched();
} catch (error) {
  box.textContent = error.message;
}
if (box.querySelector(".map")) {
  const view = new View(box.querySelector(".map"));
  followWheelAndKeys(view);
  followDrags(view);
  addEventListener("resize", () => view.show());
  // Not at every move, since browsers limit how often the history may change.
  document.addEventListener("click", () => view.remember());
} else {
  box.classList.add("absent");
}
