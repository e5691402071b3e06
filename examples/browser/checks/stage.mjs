// The programs and tabs of one check.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Chromium } from './chromium.mjs';
import { Firefox } from './firefox.mjs';
import { Lab, SERVER } from './lab.mjs';

export const ADDRESS = '192.0.2.1';
export const ROOMS = `ws://${ADDRESS}:3536`;
const PATIENCE = 60_000;
const SITE = fileURLToPath(new URL('site.mjs', import.meta.url));

/** Returns the first truthy value of `look`. */
export async function until(what, look) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await sleep(100)) {
    const value = await look();
    if (value) return value;
  }
  throw new Error(`timed out waiting until ${what}`);
}

class Actor {
  /** Waits for a line of its log, and returns the match. */
  says(pattern) {
    return until(`${this.name} says ${pattern}`, async () => (await this.log()).match(pattern));
  }

  async code() {
    return (await this.says(/Room (\w+) is open/))[1];
  }
}

class Program extends Actor {
  #lines = [];

  constructor(name, [path, ...args]) {
    super();
    this.name = name;
    this.process = spawn(path, args, { stdio: ['ignore', 'pipe', 'pipe'] });
    this.closed = once(this.process, 'close');
    for (const input of [this.process.stdout, this.process.stderr]) {
      createInterface({ input }).on('line', line => this.#lines.push(line));
    }
  }

  log() {
    return this.#lines.join('\n');
  }

  faults() {
    return this.#lines.filter(line => line.includes('panicked'));
  }

  async exits(status) {
    await until(`${this.name} exits`, () => this.process.exitCode !== null);
    assert.equal(this.process.exitCode, status, `the exit status of ${this.name}`);
  }

  async end() {
    this.process.kill('SIGKILL');
    await this.closed;
  }
}

// Lets a check look at the page's connections, channels and timer, and break them.
const SPY = `
  Object.assign(globalThis, { connections: [], channels: [] });
  globalThis.RTCPeerConnection = class extends RTCPeerConnection {
    constructor(config) { super(config); connections.push(this); }
    createDataChannel(...args) { channels.push(super.createDataChannel(...args)); return channels.at(-1); }
  };
  globalThis.Worker = class extends Worker {
    constructor(url) { super(url); globalThis.timer = this; }
  };`;

class Tab extends Actor {
  #faults = [];

  constructor(name, chromium) {
    super();
    Object.assign(this, { name, chromium });
  }

  async open(url) {
    this.target = await this.chromium.call('Target.createTarget', { url: 'about:blank' });
    const { sessionId } = await this.chromium.call('Target.attachToTarget', { ...this.target, flatten: true });
    this.call = (method, params) => this.chromium.call(method, params, sessionId);
    this.chromium.on(sessionId, ({ method, params }) => {
      if (method === 'Runtime.exceptionThrown' || params.type === 'error') this.#faults.push(JSON.stringify(params));
    });
    await this.call('Runtime.enable');
    await this.call('Page.enable');
    await this.call('Page.addScriptToEvaluateOnNewDocument', { source: SPY });
    await this.load(url);
  }

  async load(url = this.url) {
    this.url = url;
    await this.run(() => { globalThis.isOld = true; });
    await this.navigate(url);
    const isReady = () => !globalThis.isOld && document.getElementById('setup')?.hidden === false;
    await until(`${this.name} has loaded`, () => this.run(isReady).catch(() => false));
  }

  navigate(url) {
    return this.call('Page.navigate', { url });
  }

  /** Calls a function in the page. */
  async run(code, ...args) {
    const expression = `(${code})(...${JSON.stringify(args)})`;
    const { result, exceptionDetails } =
      await this.call('Runtime.evaluate', { expression, returnByValue: true, awaitPromise: true });
    if (exceptionDetails) throw new Error(`${this.name}: ${result.description}`);
    return result.value;
  }

  /** Fills in fields by their ids, and presses a button. */
  press(button, fields = {}) {
    return this.run((button, fields) => {
      for (const [id, value] of Object.entries(fields)) document.getElementById(id).value = value;
      const element = document.querySelector(button);
      element.requestSubmit ? element.requestSubmit() : element.click();
    }, button, fields);
  }

  /** Presses a mouse button at one point of the map and lets go at another. Its side is 1. */
  async drag(button, from, to = from) {
    const side = await this.run(() => document.getElementById('map').clientWidth);
    for (const [type, [x, y]] of [['mousePressed', from], ['mouseReleased', to]]) {
      await this.call('Input.dispatchMouseEvent', { type, button, clickCount: 1, x: x * side, y: y * side });
    }
  }

  text(id) {
    return this.run(id => document.getElementById(id).textContent, id);
  }

  shows(id, pattern) {
    return until(`${this.name} shows ${pattern}`, async () => (await this.text(id)).match(pattern));
  }

  async plays(ticks) {
    const tick = async () => Number((await this.shows('status', /Playing, tick (\d+)/))[1]);
    const goal = await tick() + ticks;
    await until(`${this.name} reaches tick ${goal}`, async () => await tick() >= goal);
  }

  log() {
    return this.run(() => [...document.querySelectorAll('#log li')].map(line => line.textContent).join('\n'));
  }

  faults() {
    return this.#faults;
  }

  async screenshot(path) {
    writeFileSync(path, (await this.call('Page.captureScreenshot')).data, 'base64');
  }

  async end() {
    await this.chromium.call('Target.closeTarget', this.target);
  }
}

// Marionette does not report a page's errors, so the page keeps them.
const ERROR_TRAP = `
  globalThis.errors = [];
  console.error = (...words) => errors.push(words.join(' '));
  addEventListener('error', ({ message }) => errors.push(message));
  addEventListener('unhandledrejection', ({ reason }) => errors.push(String(reason)));`;

/** It has no mouse, and takes no screenshots. */
class FirefoxTab extends Tab {
  #firefox = new Firefox();
  #faults = [];

  async open(url) {
    await this.#firefox.start();
    // Its first page allows no `eval`.
    await this.#firefox.call('WebDriver:Navigate', { url: 'about:blank' });
    await this.load(url);
  }

  async navigate(url) {
    await this.#firefox.call('WebDriver:Navigate', { url });
    await this.#evaluate(`${SPY}${ERROR_TRAP}`);
  }

  async run(code, ...args) {
    const { value, errors } = await this.#evaluate(
      `(async () => ({ value: await (${code})(...${JSON.stringify(args)}), errors: globalThis.errors?.splice(0) }))()`,
    );
    this.#faults.push(...errors ?? []);
    return value;
  }

  faults() {
    return this.#faults;
  }

  end() {
    return this.#firefox.close();
  }

  /** A script of Marionette's has globals of its own. This reaches the page's. */
  #evaluate(source) {
    return this.#firefox.call('WebDriver:ExecuteScript', { script: 'return window.eval(arguments[0])', args: [source] });
  }
}

export class Stage {
  actors = [];
  #address = ADDRESS;
  #lab;
  #site;

  /** Takes `chromium` and cargo's `target` folder. */
  constructor(props) {
    Object.assign(this, props);
  }

  /** Moves into a lab with these homes. Tabs then open in the first, and bots run in the second. */
  enterLab(...homes) {
    this.#lab = new Lab();
    this.#address = SERVER;
    this.chromium = undefined;
    this.#lab.up(...homes);
    this.chromium = new Chromium(this.#on('h1'));
    return this.#lab;
  }

  server() {
    return this.#serve('the server', [`${this.target}/debug/quickmarch`, 'serve', '--listen', `${this.#address}:3536`, '--json']);
  }

  /** The command line's bot, which plays over UDP. */
  udp(name, ...args) {
    return this.#add(new Program(name, [`${this.target}/debug/quickmarch`, ...args, '--rooms', `ws://${this.#address}:3536`]));
  }

  bot(name, options = {}, launcher = this.#on('h2')) {
    const flags = Object.entries(this.#options(name, options)).flatMap(([flag, value]) => [`--${flag}`, `${value}`]);
    return this.#add(new Program(name, [...launcher, `${this.target}/debug/bot`, ...flags]));
  }

  tab(name, options = {}) {
    return this.#open(new Tab(name, this.chromium), options);
  }

  firefox(name, options = {}) {
    return this.#open(new FirefoxTab(name), options);
  }

  async clear() {
    await Promise.allSettled(this.actors.map(actor => actor.end()));
    if (this.#lab) {
      await this.chromium?.close();
      this.#lab.close();
    }
  }

  #on(node) {
    return this.#lab?.on(node) ?? [];
  }

  #options(name, options) {
    return { name, rooms: `ws://${this.#address}:3536`, ...options };
  }

  async #serve(name, command) {
    const server = this.#add(new Program(name, [...this.#on('pub'), ...command]));
    await server.says(/listening/);
    return server;
  }

  async #open(tab, options) {
    this.#site ??= this.#serve('the site', [process.execPath, SITE, `${this.target}/site`, this.#address, '8000']);
    await this.#site;
    await this.#add(tab).open(`http://${this.#address}:8000/index.html?${new URLSearchParams(this.#options(tab.name, options))}`);
    return tab;
  }

  #add(actor) {
    this.actors.push(actor);
    return actor;
  }
}
