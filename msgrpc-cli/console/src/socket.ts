/** The connection to the console, which is made again whenever it is lost. */

import type { Failure, Operations } from "./messages.js";

type Op = keyof Operations;
type OnData<O extends Op> = (data: Operations[O][1]) => void;

interface Reply {
  id: number;
  data?: never;
  end?: true;
  error?: Failure | null;
}

const RETRY_MS = 1000;
/** The console sends its status twice a second. */
const SILENCE_MS = 5000;
export const LOST = "NoConsole";

const open = new Map<number, { onData: (data: never) => void; end: (failure: Failure | null) => void }>();
let socket: WebSocket | undefined;
let lastId = 0;

/** Resolves once the first attempt has ended. */
export function connect(token: string, onWrongToken: () => void): Promise<void> {
  const url = new URL("socket", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const attempt = new WebSocket(url, ["msgrpc-console", token]);
  let silence = 0;
  return new Promise((resolve) => {
    const lost = async (): Promise<void> => {
      clearTimeout(silence);
      attempt.onclose = attempt.onmessage = null;
      attempt.close();
      socket = undefined;
      const failure = { code: LOST, message: "the page has lost the console", mayHaveRun: true };
      for (const request of [...open.values()]) request.end(failure);
      resolve();
      const answer = await fetch("token", { headers: { authorization: `Bearer ${token}` } }).catch(
        () => undefined,
      );
      if (answer?.status === 401) onWrongToken();
      else setTimeout(connect, RETRY_MS, token, onWrongToken);
    };
    attempt.onclose = lost;
    attempt.onopen = () => {
      socket = attempt;
      resolve();
    };
    attempt.onmessage = ({ data }: MessageEvent<string>) => {
      clearTimeout(silence);
      silence = setTimeout(lost, SILENCE_MS);
      const reply: Reply = JSON.parse(data);
      if (reply.end) open.get(reply.id)?.end(reply.error ?? null);
      else open.get(reply.id)?.onData(reply.data as never);
    };
  });
}

/** Sends a request once, and gives its failure if it has one. Aborting it is no failure. */
export function request<O extends Op>(
  op: O,
  fields: Operations[O][0],
  onData: OnData<O>,
  signal?: AbortSignal,
): Promise<Failure | null> {
  if (signal?.aborted) return Promise.resolve(null);
  if (!socket) {
    return Promise.resolve({
      code: LOST,
      message: "the page has no connection to the console",
      mayHaveRun: false,
    });
  }
  const id = ++lastId;
  socket.send(JSON.stringify({ ...fields, id, op }));
  return new Promise((resolve) => {
    const end = (failure: Failure | null): void => {
      open.delete(id);
      signal?.removeEventListener("abort", stop);
      resolve(failure);
    };
    const stop = (): void => {
      socket?.send(JSON.stringify({ id, op: "stop" }));
      end(null);
    };
    signal?.addEventListener("abort", stop);
    open.set(id, { onData, end });
  });
}

/** Sends a request again after each failure, until it ends well or is aborted. Only for what changes nothing. */
export async function follow<O extends Op>(
  op: O,
  fields: Operations[O][0],
  onData: OnData<O>,
  onFailure: (failure: Failure) => void,
  signal?: AbortSignal,
): Promise<void> {
  for (;;) {
    const failure = await request(op, fields, onData, signal);
    if (!failure) return;
    onFailure(failure);
    const isRefusal = !failure.mayHaveRun && ![LOST, "TransportError", "Timeout"].includes(failure.code);
    await new Promise((resolve) => setTimeout(resolve, isRefusal ? 10 * RETRY_MS : RETRY_MS));
  }
}

/** For a request that is replaced when its settings change. Each call ends the last signal, and gives a new one. */
export function renewable(parent: AbortSignal): () => AbortSignal {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return AbortSignal.any([parent, current.signal]);
  };
}

export function explained(failure: Failure): string {
  const text = failure.code === LOST ? failure.message : `${failure.code}: ${failure.message}`;
  return failure.data ? `${text}\n${failure.data}` : text;
}
