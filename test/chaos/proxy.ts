import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';

type Target = { port?: number; path?: string };

/** Carries one executor's connections on loopback, to the driver or to its peers, and breaks them on request. */
export class LinkProxy {
  readonly #links = new Set<Socket[]>();
  readonly #server;
  #silent = false;

  /** Without a `port`, each connection names its target in its first line. */
  static async open(port?: number) {
    const proxy = new LinkProxy(port);
    await once(proxy.#server.listen(0, '127.0.0.1'), 'listening');
    return proxy;
  }

  private constructor(port?: number) {
    this.#server = createServer({ noDelay: true }, (near) => {
      near.on('error', () => {});
      if (port) this.#carry(near, { port });
      else {
        near.once('data', (bytes) => {
          const end = bytes.indexOf('\n');
          near.pause().unshift(bytes.subarray(end + 1));
          this.#carry(near, JSON.parse(bytes.toString('utf8', 0, end)));
        });
      }
    });
  }

  get port() {
    return (this.#server.address() as AddressInfo).port;
  }

  get connections() {
    return this.#links.size;
  }

  /** Nothing passes any more, not even the news that one end has closed. */
  silence() {
    this.#silent = true;
    for (const link of this.#links) for (const socket of link) socket.pause();
  }

  restore() {
    this.#silent = false;
    for (const link of this.#links) {
      for (const socket of link) socket.resume();
      if (link.some(({ destroyed }) => destroyed)) this.#end(link);
    }
  }

  /** Breaks one of the connections, or all. Bytes on their way are lost. */
  cut(choice?: number) {
    const links = [...this.#links];
    for (const link of choice === undefined ? links : [links[choice % links.length]]) {
      this.#links.delete(link);
      for (const socket of link) socket.destroy();
    }
  }

  close() {
    this.cut();
    this.#server.close();
  }

  #carry(near: Socket, { port, path }: Target) {
    const far = connect(path ? { path } : { host: '127.0.0.1', port: port as number, noDelay: true });
    const link = [near, far];
    this.#links.add(link);
    for (const [from, to] of [link, link.toReversed()]) {
      from.on('data', (bytes) => to.writable && to.write(bytes));
      from.on('error', () => {}).on('close', () => this.#silent || this.#end(link));
      if (this.#silent) from.pause();
      else from.resume();
    }
  }

  #end(link: Socket[]) {
    this.#links.delete(link);
    for (const socket of link) socket.destroySoon();
  }
}
