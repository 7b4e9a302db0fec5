// Loaded before an executor, to put it on the host CHAOS_HOST. It reaches its peers through the proxy on CHAOS_PROXY.
import { syncBuiltinESMExports } from 'node:module';
import net from 'node:net';
import os from 'node:os';

const { CHAOS_HOST, CHAOS_PROXY, CHAOS_DRIVER } = process.env;
const { connect } = net;

os.hostname = () => CHAOS_HOST;
net.connect = ({ path, port, ...options }) => {
  if (port === Number(CHAOS_DRIVER)) return connect({ ...options, port });
  const socket = connect({ ...options, host: '127.0.0.1', port: Number(CHAOS_PROXY), noDelay: true });
  socket.write(`${JSON.stringify({ path, port })}\n`);
  return socket;
};
syncBuiltinESMExports();
