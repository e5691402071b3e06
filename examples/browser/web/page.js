// Wires the page to the player in src/page.rs. What other peers wrote goes only into `textContent`.

import init, { Player } from './skirmish.js';
import { colourOf, draw } from './draw.js';

const OPTIONS = ['rooms', 'stun', 'turn', 'patience', 'name', 'seats'];
const LOG_LINES = 200;
const $ = id => document.getElementById(id);

let player, scene, drag;

function log(text) {
  const list = $('log');
  list.appendChild(document.createElement('li')).textContent = text;
  if (list.childElementCount > LOG_LINES) list.firstChild.remove();
  list.scrollTop = list.scrollHeight;
}

function show(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

function open(wayIn) {
  const given = [...new URLSearchParams(location.search)];
  const query = Object.fromEntries(given.filter(([name]) => OPTIONS.includes(name)));
  const options = { rooms: `ws://${location.hostname}:3536`, name: $('name').value, ...query, ...wayIn };
  player?.free();
  player = scene = undefined;
  try {
    player = new Player(Object.entries(options).flat());
  } catch (error) {
    log(`Cannot start: ${error.message}`);
  }
}

function play() {
  player?.frame($('bot').checked).forEach(log);
  show('status', player?.status() ?? '');
  show('waiting', player?.waiting() ?? '');
  const isOver = player?.is_over() ?? true;
  $('setup').hidden = !isOver;
  $('orders').hidden = isOver || !scene;
  // A ticket holds a private key. This storage is the tab's own, and lasts through a reload.
  const ticket = player?.ticket();
  if (ticket && ticket !== sessionStorage.ticket) sessionStorage.ticket = ticket;
  if (player?.has_seen_the_end()) delete sessionStorage.ticket;
  $('rejoin').hidden = !sessionStorage.ticket;
}

let painted;
function paint() {
  requestAnimationFrame(paint);
  const json = player?.scene();
  if (!json || (json === painted && !drag)) return;
  [scene, painted] = [JSON.parse(json), drag ? undefined : json];
  draw($('map'), scene, drag);
  show('side', `Seat ${scene.seat} has ${scene.resource} to spend`);
  $('side').style.color = colourOf(scene.seat);
}

function pointOf({ clientX, clientY }) {
  const { left, top, width } = $('map').getBoundingClientRect();
  return [clientX - left, clientY - top].map(pixels => (2 * pixels / width - 1) * scene.radius);
}

await init();

$('host').onclick = () => open({ seats: $('seats').value });
$('join').onclick = () => open({ join: $('code').value });
$('rejoin').onclick = () => open({ ticket: sessionStorage.ticket });
$('train').onclick = ({ target }) => player?.train(target.textContent);
$('end').onclick = () => player?.end_match();
$('chat').onsubmit = event => {
  event.preventDefault();
  if (player && $('text').value) log(player.say($('text').value));
  $('text').value = '';
};
$('map').oncontextmenu = event => event.preventDefault();
$('map').onmousedown = event => {
  if (!scene) return;
  const point = pointOf(event);
  if (event.button === 0) drag = { from: point, to: point };
  else if (event.shiftKey) player.build(...point);
  else player.order(...point);
};
onmousemove = event => {
  if (drag && scene) drag.to = pointOf(event);
};
onmouseup = event => {
  if (drag && scene) player.select(...drag.from, ...pointOf(event));
  drag = undefined;
};
// The ticket stays good, and the others need not wait out the silence.
onpagehide = () => player?.leave();

const timer = new Worker('timer.js');
timer.onmessage = () => {
  timer.postMessage(null);
  play();
};
timer.postMessage(null);
paint();
