import type {
  Action, Candidate, CandidateForecast, Decision, Event, NextQuestion, NextRequest, Response, Result, StudentStatus,
} from "./schemas.js";

export * from "./schemas.js";

export interface Options {
  /** The gateway's address. Default: the gateway that served this file. */
  gateway?: string | URL;
  /** Default: "default". */
  course?: string;
  /** Who plays. Leave it out to follow a whole group or course. */
  student?: string;
  /** The student's class. A player's token that names one needs none here. */
  group?: string;
  /** A token, or a function that fetches one: it is called again whenever the last is refused. */
  token?: string | (() => string | Promise<string>);
  /** Keeps unsent events across a reload, for any client to send. Default: localStorage in a browser, else memory only. */
  storage?: Pick<Storage, "length" | "key" | "getItem" | "setItem" | "removeItem"> | null;
  /** Hears of each failure that is tried again, and of any that no promise reports. Default: console.warn. */
  onError?: (error: Error) => void;
}

/** An event without what the client fills in: its id, time, student, course and group. */
export type Fields<Kind extends Event> = Kind extends unknown
  ? Omit<Kind, "event_id" | "student_id"> & { event_id?: string; student_id?: string }
  : never;

export interface ReadOptions {
  /** The moment that the chances are for. Default: now. */
  at?: Date | string;
  /** Ends the wait. Without one, a call keeps trying while the gateway is out of reach. */
  signal?: AbortSignal;
}

/** A refusal that trying again would not change. A rejected event has the status 422. */
export class LearnstreamError extends Error {
  status: number;
}

export class Learnstream {
  constructor(options?: Options);
  /** The number of this device's events that the gateway has not confirmed yet, whoever's they are. */
  readonly waiting: number;
  /** The same by student. Those that this client's token may not send stay until their student returns. */
  readonly waitingByStudent: Map<string, number>;
  /**
   * Sends an answer. Events go in the order of these calls, so there is no need to await them.
   * The result is a `duplicate` if an earlier try, or another tab, got there first.
   */
  answer(fields: Omit<Fields<Response>, "type">): Promise<Result>;
  /** Sends anything else that the student did. */
  action(fields: Omit<Fields<Action>, "type">): Promise<Result>;
  /** Sends an event of any type. */
  send(fields: Fields<Event>): Promise<Result>;
  /** Sends all that waits and that it may send. It fails if its own student's events had to stay, as for a bad token. */
  flush(options?: Pick<ReadOptions, "signal">): Promise<void>;
  /**
   * What to ask now, given every answer so far. `item` is null when nothing is left.
   * Straight after an `answer` that is not awaited, the two take one request.
   */
  next(request?: NextRequest, options?: ReadOptions): Promise<NextQuestion>;
  /** The chance of each question, if it were asked next. */
  predict(candidates: Candidate[], options?: ReadOptions): Promise<CandidateForecast[]>;
  /** The student's skills and forecast. Before their first event it fails with the status 404. */
  state(options?: ReadOptions): Promise<StudentStatus>;
  /**
   * Calls `onDecision` with each current stop and then each change, once, through outages and new tokens.
   * `onErasure` says to forget a student: they were erased, or have left the group. Returns a function that stops it.
   */
  follow(onDecision: (decision: Decision) => void, options?: { onErasure?: (student: string) => void }): () => void;
  /** Ends all requests and streams. Unsent events stay in the storage, and their promises are rejected. */
  close(): void;
}
