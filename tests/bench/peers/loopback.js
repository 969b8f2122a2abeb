// Preloaded into supergateway, which has no flag for its address and would listen on all of them.

import { Server } from "node:net";

const listen = Server.prototype.listen;

/** @type {(this: Server, ...args: any[]) => Server} */
Server.prototype.listen = function (port, ...rest) {
  const callback = rest.find((argument) => typeof argument === "function");
  return listen.call(this, { port: Number(port), host: "127.0.0.1" }, callback);
};
