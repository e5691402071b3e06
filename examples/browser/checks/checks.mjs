// Each check gets a fresh stage, and returns a line to show.

import assert from 'node:assert/strict';
import { STUN, TURN } from './lab.mjs';
import { ADDRESS, ROOMS, until } from './stage.mjs';

const MARKUP = '<img src=x onerror=alert(1)>';
const OUTCOME = /The match has begun|Ended: .*|Trouble: .*/;

/** The first ends the match. All must then report one checksum for one tick, and no desync before it. */
async function finish(...players) {
  await players[0].press('#end');
  const ends = [];
  for (const player of players) {
    ends.push((await player.says(/Finished.*/))[0]);
    assert.doesNotMatch(await player.log(), /Desync/);
    assert.equal(ends.at(-1), ends[0]);
  }
  assert.match(ends[0], /checksum [0-9a-f]{16}, agreed/);
  return ends[0];
}

const iceUrls = tab => tab.run(() => connections.map(it => it.getConfiguration().iceServers.flatMap(it => it.urls)));

async function pageAgainstNative(stage) {
  await stage.server();
  const stun = `${ADDRESS}:3536`;
  const bot = stage.bot('Bot', { stun });
  const tab = await stage.tab('Saladin', { stun });
  await tab.press('#join', { code: (await bot.code()).toLowerCase() });
  await tab.shows('side', /Seat 1/);
  await tab.plays(10);
  await tab.drag('left', [0.01, 0.01], [0.99, 0.99]);
  await tab.drag('right', [0.5, 0.5]);
  await tab.press('#train button');
  await tab.press('#chat', { text: 'Good luck' });
  await bot.says(/Saladin: Good luck/);
  await tab.plays(120);
  await tab.screenshot(`${stage.target}/page.png`);
  assert.deepEqual((await iceUrls(tab))[0], [`stun:${stun}`]);
  const end = await finish(tab, bot);
  assert.match(end, /after \[[1-9]\d*, 2\] orders/);
  await bot.exits(0);
  return end;
}

async function tabAgainstTab(stage) {
  await stage.server();
  const host = await stage.tab('Richard', { patience: 4 });
  await host.press('#host');
  const guest = await stage.tab(MARKUP, { patience: 4 });
  await guest.press('#join', { code: await host.code() });
  await Promise.all([host.press('#bot'), guest.press('#bot')]);
  assert.equal(await host.run(() => document.hidden), true);
  await host.plays(60);
  assert.deepEqual((await iceUrls(host))[0], []);
  await guest.press('#chat', { text: '<b>bold</b>' });
  await host.says(/<img src=x .*>: <b>bold<\/b>/);

  await guest.call('Page.setWebLifecycleState', { state: 'frozen' });
  await host.shows('waiting', /Waiting for <img.*> \(\d s\)/);
  assert.equal(await host.run(() => document.querySelector('img, b')), null);
  await host.says(/<img.*> is out/);
  await host.plays(30);
  await guest.call('Page.setWebLifecycleState', { state: 'active' });
  await guest.says(/Back in the match/);
  await guest.plays(30);

  // As if it ran on animation frames alone, which a hidden tab does not get. Its links stay up.
  await guest.run(() => { timer.postMessage = () => {}; });
  await host.shows('waiting', /Waiting for <img/);
  await host.says(/is out.*\n[^]*is out/);
  await guest.run(() => { delete timer.postMessage; timer.postMessage(null); });
  await guest.says(/Back in the match[^]*Back in the match/);
  await guest.plays(30);
  return finish(guest, host);
}

async function losses(stage) {
  const server = await stage.server();
  const host = stage.bot('Host', { seats: 3, patience: 4 });
  const join = await host.code();
  const tab = await stage.tab('Saladin', { patience: 4 });
  const heir = stage.bot('Heir', { join, patience: 4 });
  await tab.press('#join', { code: join });
  await tab.press('#bot');
  await tab.plays(10);
  await tab.shows('status', /Heir \d+ ms($| ·)/);

  await server.end();
  await host.says(/cannot reach the room server/);
  await tab.plays(30);
  await host.end();
  await tab.says(/is the host now/);
  await tab.says(/Host is out/);
  await tab.plays(30);

  await stage.server();
  await tab.load();
  await tab.press('#rejoin');
  await tab.says(/Back in the match/);
  await tab.plays(30);
  const end = await finish(tab, heir);
  await heir.exits(0);
  return end;
}

/** In a page: enters a room, and sends each peer there steps of a handshake that no WebRTC stack takes. */
function sendNonsense(url) {
  const socket = new WebSocket(url);
  const values = `a=ice-ufrag:abcd\na=ice-pwd:${'p'.repeat(22)}\na=fingerprint:sha-256 ${Array(32).fill('00').join(':')}`;
  const steps = [
    { Offer: 'nonsense' },
    { Answer: 'nonsense' },
    { Offer: `nonsense\n${values}\na=setup:actpass\na=candidate:nonsense` },
    { Answer: `nonsense\n${values}\na=setup:active` },
    { IceCandidate: '{"candidate":"nonsense"}' },
    { IceCandidate: '7' },
  ];
  globalThis.replies = new Set();
  const met = new Set();
  socket.onmessage = ({ data }) => {
    const { sender, data: { signal } = {} } = JSON.parse(data).Signal ?? {};
    const send = data => socket.send(JSON.stringify({ Signal: { receiver: sender, data } }));
    const sendSteps = (from, attempt) => steps.forEach(step => send({ from, signal: { Link: { Step: { attempt, step } } } }));
    const [lowest, highest] = ['0', 'f'].map(digit => digit.repeat(32));
    const { attempt, step } = signal?.Link?.Step ?? {};
    if (step?.Offer) sendSteps(highest, attempt);
    if (step?.Offer || step?.Answer) replies.add(`${sender} ${Object.keys(step)}`);
    if (sender && !met.has(sender)) {
      met.add(sender);
      [{ Offer: 'as matchbox sends it' }, 'text', { from: lowest, signal: { Engine: 'quickmarch/' } }].forEach(send);
      sendSteps(lowest, 1);
      send({ from: highest, signal: { Link: 'Ring' } });
    }
  };
}

async function nonsenseAndBreaks(stage) {
  await stage.server();
  const tab = await stage.tab('Richard');
  await tab.press('#host');
  const join = await tab.code();
  const bot = stage.bot('Bot', { join });
  await tab.plays(10);
  await tab.run(sendNonsense, `${ROOMS}/${join}`);
  await until('both have made an offer and an answer', () => tab.run(() => replies.size === 4));
  await tab.run(() => connections[0].close());
  await until('there is a new channel', () => tab.run(() => channels.some(it => it.readyState === 'open')));
  await tab.plays(10);
  // This time neither end is told, as when a NAT forgets them.
  await tab.run(() => channels.filter(it => it.readyState === 'open').forEach(it => { it.send = it.onmessage = () => {}; }));
  await tab.plays(30);
  return finish(tab, bot);
}

/** The end that still hears has no reason of its own to want a new channel. */
async function oneWay(stage) {
  await stage.server();
  const { tab, bot } = await meet(stage, 'page', {});
  await tab.plays(10);
  for (const half of ['onmessage', 'send']) {
    const broken = await tab.run(half => {
      channels.at(-1)[half] = () => {};
      return channels.length;
    }, half);
    await until(`a new channel replaces the one with no ${half}`, () => tab.run(broken => channels[broken]?.readyState === 'open', broken));
    await tab.plays(15);
  }
  assert.doesNotMatch(await tab.log() + bot.log(), /is out|Looking for/);
  return finish(tab, bot);
}

async function errors(stage) {
  await stage.server();
  const tab = await stage.tab('Richard');
  const closed = `ws://${ADDRESS}:3599`;
  const bots = [
    [stage.bot('Lost', { join: 'NOBODY' }), /Ended: .*NOBODY/, 1],
    [stage.bot('Refused', { join: 'NOBODY', rooms: closed }), /Ended: .*room server/, 1],
    [stage.bot('Unplugged', {}, ['unshare', '--net']), /no default or multicast route/, 2],
  ];
  await tab.press('#join', { code: '?' });
  await tab.says(/Cannot start: a room code is/);
  await tab.press('#join', { code: 'NOBODY' });
  const [wrongCode] = await tab.says(/Ended: .*NOBODY.*/);
  await tab.load(tab.url.replace('3536', '3599'));
  await tab.press('#join', { code: 'NOBODY' });
  await tab.says(/Ended: .*room server/);
  await tab.press('#host');
  await tab.says(/Trouble: cannot reach the room server/);
  for (const [bot, words, status] of bots) {
    await bot.says(words);
    await bot.exits(status);
  }
  return wrongCode;
}

/**
 * In a page: settles which end makes the offer, which is otherwise a toss of a coin.
 * The lower station does, and these bytes of a random seed are a station's highest.
 */
function rigOffer(offers) {
  const fill = crypto.getRandomValues.bind(crypto);
  crypto.getRandomValues = bytes => fill(bytes).fill(offers ? 0 : 255, 12, 16);
}

const madeOffer = tab => tab.run(() => connections[0].localDescription.type === 'offer');

/** A page and a bot meet, each with its options. The host makes the offer. */
async function meet(stage, host, { page, native }) {
  const tab = await stage.tab('Page', page);
  await tab.run(rigOffer, host === 'page');
  await tab.press('#bot');
  if (host === 'page') await tab.press('#host');
  const bot = stage.bot('Bot', host === 'page' ? { ...native, join: await tab.code() } : native);
  if (host !== 'page') await tab.press('#join', { code: await bot.code() });
  return { tab, bot };
}

/** Plays a match in the lab, whose datagrams must go by `route`: 'direct' or 'relayed'. */
async function playAcross(stage, lab, route, host, options) {
  const ticks = 45;
  const { tab, bot } = await meet(stage, host, options);
  assert.match((await tab.says(OUTCOME))[0], /begun/);
  await tab.plays(15);
  const counts = await lab.count(() => tab.plays(ticks));
  const other = route === 'direct' ? counts.relayed : counts.direct;
  assert.ok(counts[route] >= ticks && counts[route] > 4 * other, `not ${route}: ${JSON.stringify(counts)}`);
  assert.equal(await madeOffer(tab), host === 'page');
  await finish(tab, bot);
  await bot.exits(0);
  await tab.load();
  return `${counts[route]} ${route}`;
}

async function twoNats(stage) {
  const lab = stage.enterLab('port-restricted', 'port-restricted');
  await stage.server();
  const stun = { stun: STUN };
  const counts = [];
  for (const host of ['page', 'native']) counts.push(await playAcross(stage, lab, 'direct', host, { page: stun, native: stun }));
  return `datagrams: ${counts.join(', ')}`;
}

async function throughTurn(stage) {
  const lab = stage.enterLab('symmetric', 'symmetric');
  await stage.server();
  const [stun, turn] = [{ stun: STUN }, { turn: TURN }];
  const counts = [];
  // A pair needs only one relay, so each stack's own TURN client is proved only when the other has none.
  for (const [host, page, native] of [['page', turn, turn], ['native', turn, stun], ['page', stun, turn]]) {
    counts.push(await playAcross(stage, lab, 'relayed', host, { page, native }));
  }
  return `datagrams: ${counts.join(', ')}`;
}

/** As on a machine with containers, VPNs and IPv6. A native peer names all of its own addresses first. */
async function manyAddresses(stage) {
  const lab = stage.enterLab('symmetric', 'symmetric');
  for (let last = 100; last < 120; last++) lab.run('h2', 'ip', 'address', 'add', `10.77.2.${last}/24`, 'dev', 'eth0');
  await stage.server();
  return `datagrams: ${await playAcross(stage, lab, 'relayed', 'native', { page: { stun: STUN }, native: { turn: TURN } })}`;
}

async function withoutTurn(stage) {
  const lab = stage.enterLab('symmetric', 'symmetric');
  await stage.server();
  const stun = { stun: STUN };
  let refusal;
  const { direct } = await lab.count(async () => {
    const { tab, bot } = await meet(stage, 'native', { page: stun, native: stun });
    [refusal] = await tab.says(OUTCOME);
    await bot.says(/Trouble: .*TURN/);
  });
  assert.match(refusal, /TURN/);
  assert.ok(direct > 0, 'they never tried the direct way');
  return refusal;
}

async function firefoxAgainstChromium(stage) {
  await stage.server();
  const tabs = await Promise.all([stage.firefox('Firefox'), stage.tab('Chromium')]);
  const ends = [];
  for (const [host, guest] of [tabs, [...tabs].reverse()]) {
    for (const tab of tabs) {
      await tab.run(rigOffer, tab === host);
      await tab.run(() => { document.getElementById('bot').checked = true; });
    }
    await host.press('#host');
    await guest.press('#join', { code: await host.code() });
    await guest.plays(60);
    assert.ok(await madeOffer(host));
    ends.push(await finish(guest, host));
    assert.match(ends.at(-1), /after \[[1-9]\d*, [1-9]\d*\] orders/);
    await Promise.all(tabs.map(tab => tab.load()));
  }
  return ends.join('; ');
}

async function otherTransport(stage) {
  await stage.server();
  const tab = await stage.tab('Page');
  await stage.udp('Host', 'host', '--room', 'BYUDP').says(/room code BYUDP/);
  await tab.press('#join', { code: 'BYUDP' });
  const [refusal] = await tab.says(/Ended: .*played over UDP.*/);
  await tab.load();
  await tab.press('#host');
  await stage.udp('Guest', 'join', await tab.code()).says(/played over WebRTC/);
  return refusal;
}

export const CHECKS = {
  'a page against a native peer': pageAgainstNative,
  'a hidden tab against one that freezes, and then stalls': tabAgainstTab,
  'three lose the server and the host, and one reloads': losses,
  'nonsense in the room, and broken channels': nonsenseAndBreaks,
  'a channel that fails in one direction': oneWay,
  'a wrong code, no server and no network': errors,
  'a joiner on WebRTC and a host on UDP, and the other way round': otherTransport,
  'two port-restricted NATs, with STUN': twoNats,
  'two symmetric NATs, with TURN': throughTurn,
  'two symmetric NATs, without TURN': withoutTurn,
  'two symmetric NATs, and a peer with 21 addresses': manyAddresses,
  'Firefox against Chromium': firefoxAgainstChromium,
};
