// Headless Firefox with one tab, driven through its Marionette protocol.

import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const PORT = 2828;
const PATIENCE = 60_000;
// These keep it from calling home. All that bears on WebRTC is left as a player has it.
const PREFERENCES = {
  'app.normandy.enabled': false,
  'app.update.disabledForTesting': true,
  'browser.newtabpage.enabled': false,
  'browser.region.network.url': '',
  'browser.safebrowsing.malware.enabled': false,
  'browser.safebrowsing.phishing.enabled': false,
  'datareporting.healthreport.uploadEnabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'dom.push.connection.enabled': false,
  'extensions.update.enabled': false,
  'media.gmp-manager.updateEnabled': false,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'network.dns.disabled': true,
  'network.proxy.type': 0,
  'toolkit.telemetry.enabled': false,
  'toolkit.telemetry.unified': false,
};

export class Firefox {
  #profile = mkdtempSync(join(tmpdir(), 'quickmarch-firefox-'));
  #replies = new EventEmitter();
  #calls = 0;
  #process;
  #exited;
  #socket;

  async start() {
    const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
    writeFileSync(join(this.#profile, 'user.js'), lines.join(''));
    this.#process = spawn('firefox-esr', ['--headless', '--marionette', '--no-remote', '--profile', this.#profile], {
      stdio: 'ignore',
      env: { ...process.env, HOME: this.#profile, MOZ_CRASHREPORTER_DISABLE: '1' },
    });
    this.#exited = once(this.#process, 'exit');
    for (const deadline = Date.now() + PATIENCE; !this.#socket; await sleep(100)) {
      if (Date.now() > deadline) throw new Error('Firefox does not start');
      const socket = connect(PORT, '127.0.0.1');
      this.#socket = await once(socket, 'connect').then(() => socket, () => undefined);
    }
    this.#listen();
    await this.call('WebDriver:NewSession');
  }

  async call(method, params = {}) {
    const id = ++this.#calls;
    const json = JSON.stringify([0, id, method, params]);
    this.#socket.write(`${Buffer.byteLength(json)}:${json}`);
    const [error, result] = await once(this.#replies, id, { signal: AbortSignal.timeout(PATIENCE) })
      .catch(() => [{ message: 'Firefox does not answer' }]);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result?.value;
  }

  async close() {
    this.#socket?.destroy();
    this.#process.kill('SIGKILL');
    await this.#exited;
    await rm(this.#profile, { recursive: true, force: true, maxRetries: 10 });
  }

  /** Each message is its length in bytes, a colon and JSON. All but the greeting are replies. */
  #listen() {
    let unread = Buffer.alloc(0);
    this.#socket.on('data', bytes => {
      unread = Buffer.concat([unread, bytes]);
      for (let colon; (colon = unread.indexOf(':')) > 0;) {
        const end = colon + 1 + Number(unread.toString('utf8', 0, colon));
        if (unread.length < end) return;
        const message = JSON.parse(unread.toString('utf8', colon + 1, end));
        unread = unread.subarray(end);
        if (Array.isArray(message)) this.#replies.emit(...message.slice(1));
      }
    });
  }
}
