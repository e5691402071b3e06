// Paints a scene, as src/scene.rs describes it.

const SEATS = ['#4ea8ff', '#ff6b5e', '#6fdc8c', '#d98cff', '#ffa94d', '#5ee6e0', '#ff8cc6', '#e8e8e8'];
const GROUND = { Rock: '#4a525c', Field: '#d9b93c' };
// Any other kind is round.
const CORNERS = { Base: 6, Barracks: 4, Spearman: 3, Archer: 4, Knight: 5 };
// At their true size, units would be specks.
const SMALLEST = 0.8;

export const colourOf = seat => SEATS[seat % SEATS.length];

export function draw(canvas, scene, drag) {
  const pen = canvas.getContext('2d');
  const half = canvas.width / 2;
  pen.reset();
  pen.setTransform(half / scene.radius, 0, 0, half / scene.radius, half, half);
  pen.lineWidth = 0.2;
  pen.strokeStyle = 'white';
  fill(pen, '#1f2d24', { x: 0, y: 0, radius: scene.radius });
  for (const thing of scene.things) {
    const { x, y, health } = thing;
    const radius = Math.max(thing.radius, SMALLEST);
    fill(pen, GROUND[thing.kind] ?? colourOf(thing.owner), { x, y, radius }, CORNERS[thing.kind]);
    if (thing.selected) pen.stroke();
    if (health < 1) pen.fillRect(x - radius, y - radius - 0.6, 2 * radius * health, 0.3);
  }
  if (drag) {
    const { from: [x1, y1], to: [x2, y2] } = drag;
    pen.strokeRect(x1, y1, x2 - x1, y2 - y1);
  }
}

function fill(pen, colour, { x, y, radius }, corners = 0) {
  pen.beginPath();
  if (corners === 0) pen.arc(x, y, radius, 0, 2 * Math.PI);
  for (let corner = 0; corner < corners; corner++) {
    const angle = 2 * Math.PI * corner / corners;
    pen.lineTo(x + radius * Math.sin(angle), y - radius * Math.cos(angle));
  }
  pen.closePath();
  pen.fillStyle = colour;
  pen.fill();
}
