/** What the page asks of the console, and what it gets. Values of the network are JSON inside text. */

export interface Failure {
  code: string;
  message: string;
  mayHaveRun: boolean;
  /** The method is known to have ended with it. */
  isOutcome?: boolean;
  data?: string | null;
}

export interface Addressee {
  peer: string;
  /** It reads only JSON. */
  json: boolean;
}

export interface Status {
  name: string;
  url: string;
  clockMs: number;
  readOnly: boolean;
  isUp: boolean;
  lastLoss: string | null;
}

export interface PeerRow {
  name: string;
  state: "online" | "offline" | "not answering" | "no presence";
  ageMs: number | null;
  replicas: { id: string; ageMs: number }[];
}

export interface TrafficRow {
  id: number;
  time: number;
  kind: string;
  from: string;
  to: string;
  member: string;
  payload: string;
  status: string;
  answer: string | null;
  elapsedMs: number | null;
  signature: string | null;
  call: CallLine | null;
}

export type Field =
  | { kind: "literal"; json: string }
  | { kind: "boolean" | "bytes" }
  | { kind: "number"; type: string; isInteger: boolean }
  | { kind: "text" | "json"; type: string }
  | { kind: "list"; item: Field }
  | { kind: "tuple"; items: Field[] }
  | { kind: "object"; members: Member[] }
  | { kind: "choice"; options: { label: string; field: Field }[] };

export interface Member {
  name: string;
  isOptional: boolean;
  doc: string | null;
  field: Field;
}

export interface Method {
  name: string;
  doc: string | null;
  signature: string;
  isCommand: boolean;
  isLeased: boolean;
  params: Member[];
  streamParam: Member | null;
  returnsStream: boolean;
}

export interface ServiceEvent {
  name: string;
  doc: string | null;
  signature: string;
  isState: boolean;
}

export interface Service {
  path: string;
  version: string | null;
  doc: string | null;
  methods: Method[];
  events: ServiceEvent[];
  types: string;
}

export interface CallLine extends Addressee {
  path: string;
  method: string;
  arguments: string[];
  key?: string | null;
  fence?: string | null;
  timeoutMs?: number;
  takesStream?: boolean;
}

export interface CallRequest extends CallLine {
  version: string | null;
  timeoutMs: number;
  input?: { bytes: string } | { items: string[] };
}

export interface JobRequest extends Addressee {
  path: string;
  method: string;
  key: string;
  ageMs: number;
}

export type Report =
  | { state: "running"; progress?: string | null; item?: string | null }
  | { state: "succeeded"; value: string }
  | { state: "failed"; error: Failure }
  | { state: "none" | "not-run" | "unknown" };

export type Update = { time: number } & (
  | { kind: "value"; json: string }
  | { kind: "missed" | "hidden"; count: number }
  | { kind: "lost" | "restored" | "newEpoch" }
);

/** A peer's own words, which may have any other shape. */
export interface Stats {
  uptime: number;
  replica: string | null;
  draining: boolean;
  inFlight: { calls: number };
  limit: { calls: number };
  queued: number;
  methods: {
    path: string;
    method: string;
    outcomes: Record<string, number>;
    latency: Record<"p50" | "p90" | "p99" | "max", number>;
  }[];
  other: Record<string, number>;
  dropped: Record<string, number>;
  store: { durable: boolean; reachable: boolean };
}

export interface Monitored {
  answers: boolean;
  millis: number;
  stats: Stats | null;
  error: Failure | null;
}

interface Selection {
  filter: string;
  limit: number;
}

/** By `op`: the request, and each of its replies. */
export interface Operations {
  status: [object, Status];
  peers: [Selection, { rows: PeerRow[]; matching: number; counts: Record<string, number> }];
  traffic: [
    Selection & { onlyUnanswered: boolean; withBuiltIn: boolean },
    { rows: TrafficRow[]; frames: number; unanswered: number; skipped: number; outage: string | null },
  ];
  describe: [{ peer: string }, { json: boolean; services: Service[] }];
  monitor: [Addressee, Monitored];
  watch: [Addressee & { path: string; event: string }, Update[]];
  holder: [Addressee & { path: string }, { name: string; remainingMs: number } | null];
  lease: [Addressee & { path: string; takeOver: boolean }, string];
  call: [CallRequest & { sentAtMs: number }, Report];
  outcome: [JobRequest, Report];
  cancel: [JobRequest, Report];
  commandLine: [CallLine, string];
}
