// Written by docs/api/generate.py from the pydantic models. Do not edit.

export type Event = Response | Action | Profile | Resume | Void | Regrade | Rename | Enrol | ResultEvent;

/** Anything else that a student does in a game. */
export interface Action {
  type: "action";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  action: string;
  target?: string | null;
  location?: string | null;
  values?: Record<string, string | number | boolean>;
}

/** A question that a tutor might ask. With no skills, it has those of `--item-skills`. */
export interface Candidate {
  item?: string | null;
  skills?: Array<string>;
}

/** How a student would do on a question that has not been asked. */
export interface CandidateForecast {
  item: string | null;
  predicted: number;
  known: boolean;
  skills: Record<string, SkillStatus>;
}

/** Published when a skill's `stop` or `reason` changes. */
export interface Decision {
  type: "decision";
  course: string;
  student_id: string;
  group?: string | null;
  skill: string;
  event_id: string;
  generation: number;
  seq: number;
  model: string;
  stop: boolean;
  reason: "mastered" | "wheel_spinning" | "plateau" | "limit" | null;
  policy: string;
  attempts: number;
  p_correct: number;
  p_mastery: number | null;
  /** The share of the next five answers that should be right: what the default stops rest on. */
  forecast?: number | null;
  /** When a mastered skill is due for review; null if its answers have no times. */
  review_at?: string | null;
  /** When to come back after any other stop; null if its answers have no times. */
  retry_at?: string | null;
}

/** Puts the student in a group. From then on, only another enrolment moves them. */
export interface Enrol {
  type: "enrol";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group: string;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
}

/** The question to ask now, or what remains when there is none. */
export interface NextQuestion {
  /** Null when nothing is left to ask. */
  item: string | null;
  skills: Array<string>;
  /** The chance of a right answer. */
  predicted: number | null;
  /** With an item: `practice`, `review`, or `placement` where that is on. With none: no skill needs practice (`finished`), one is set aside until its retry (`stuck`), or what is left requires a skill that cannot be asked (`blocked`). */
  kind: "practice" | "review" | "placement" | "finished" | "stuck" | "blocked";
  /** The same in a sentence, with the skills concerned. */
  why: string;
  /** With no item: when the next review is due. */
  review_at?: string | null;
  /** With no item: when a skill that is set aside comes back. */
  retry_at?: string | null;
  /** The skills that placement takes as known, though not mastered. */
  placed?: Array<string>;
}

/** What to choose the next question from. */
export interface NextRequest {
  /** Practise only these. Default: all. */
  skills?: Array<string> | null;
  /** Choose among these. Default: the course's items. */
  candidates?: Array<Candidate> | null;
  /** Items not to offer, such as one that was skipped. */
  exclude?: Array<string>;
  /** Wait for the unmastered prerequisites of `skills` (`require`), practise them first (`include`), or do without them (`ignore`). */
  prerequisites?: "require" | "include" | "ignore";
  /** The wanted chance of being right. */
  target?: number;
}

/** How the student would do on the post-test. */
export interface PostTestForecast {
  expected_score: number;
  /** Holds the real score for 80% of students. */
  interval?: [number, number] | null;
  items?: Record<string, number> | null;
  /** Which of the course's tests; absent from a post-test model's. */
  test?: string | null;
}

/** Follows every applied event, with the parts that apply to it. */
export interface Prediction {
  type: "prediction";
  course: string;
  student_id: string;
  group?: string | null;
  event_id: string;
  generation: number;
  seq: number;
  model: string;
  late?: boolean;
  response?: ResponseForecast | null;
  skills?: Record<string, SkillStatus> | null;
  posttest?: PostTestForecast | null;
}

/** Pre-test and survey answers. A later profile replaces the values that it names. */
export interface Profile {
  type: "profile";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  values: Record<string, string | number | boolean>;
}

/** Marks one of the student's answers again. It may come before that answer; the latest wins. */
export interface Regrade {
  type: "regrade";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
  /** The `event_id` of the answer. */
  target: string;
  correct: boolean;
}

/** Counts the student's answers on a skill, earlier and later ones, under another name. */
export interface Rename {
  type: "rename";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
  skill: string;
  to: string;
}

/** An answer to a question. */
export interface Response {
  type: "response";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  item?: string | null;
  skills?: Array<string>;
  correct: boolean;
  /** Only first attempts count. Null leaves the numbering to the engine. */
  attempt?: number | null;
  /** The source's name for it. A later answer under it is a regrade. */
  attempt_id?: string | null;
  location?: string | null;
  values?: Record<string, string | number | boolean>;
}

/** What was predicted for an answer before it was seen. */
export interface ResponseForecast {
  item: string | null;
  correct: boolean;
  predicted: number;
  /** False while the item or a skill is neither trained nor learnt. */
  known: boolean;
}

/** What became of one event. */
export interface Result {
  /** Null where a rejected event shows none. */
  event_id: string | null;
  /** `applied`: stored, with its outputs. `duplicate`: applied earlier, so nothing changed. `rejected`: see `cause`, and do not retry. `pending`: stored, and its outputs have not come yet; send it again for the state. */
  status: "applied" | "duplicate" | "rejected" | "pending";
  /** Why it was rejected. */
  cause?: string | null;
  /** Its prediction, then its decisions. */
  outputs?: Array<Prediction | Decision>;
  /** For a duplicate: the current. */
  state?: StudentStatus | null;
  /** The reply had no room for its outputs or state; read the student instead. */
  abridged?: boolean;
}

/** A student's marks on one of the course's tests. A later one for that test replaces it. `timestamp` is when the test was taken; by default, the test's date. */
export interface ResultEvent {
  type: "result";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
  test: string;
  /** By item. Leave out any that the student was not set. */
  marks?: Record<string, number>;
  /** In place of `marks`. */
  total?: number | null;
}

/** Lifts the stop on these skills and restarts their counts; the models keep what they know. */
export interface Resume {
  type: "resume";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
  skills: Array<string>;
}

/** Where a student stands on one skill. */
export interface SkillStatus {
  /** First attempts since the start or the last resume. */
  attempts: number;
  /** The chance of answering a typical item right, now. */
  p_correct: number;
  /** BKT's P(mastered); null without BKT. */
  p_mastery: number | null;
  known: boolean;
  stop: boolean;
  reason: "mastered" | "wheel_spinning" | "plateau" | "limit" | null;
  /** The share of the next five answers that should be right: what the default stops rest on. */
  forecast?: number | null;
  /** When a mastered skill is due for review; null if its answers have no times. */
  review_at?: string | null;
  /** When to come back after any other stop; null if its answers have no times. */
  retry_at?: string | null;
  /** When it was first mastered. A lapse and a resume keep this. */
  mastered_at?: string | null;
  /** Reviews in a row that began with a wrong answer. */
  failed_reviews?: number;
}

/** Everything that is currently believed about a student. */
export interface StudentStatus {
  course: string;
  student_id: string;
  group?: string | null;
  generation: number;
  seq: number;
  model: string;
  skills: Record<string, SkillStatus>;
  posttest: PostTestForecast | null;
}

/** Takes one of the student's events out of their history. It may come before that event. */
export interface Void {
  type: "void";
  /** Applied once per student, however often it arrives. */
  event_id: string;
  student_id: string;
  /** Picks the bundle. */
  course?: string;
  /** The student's class. */
  group?: string | null;
  /** RFC 3339, with an offset. */
  timestamp?: string | null;
  /** Games leave it out. In an export: the timestamp as sent, before correction. */
  sender_timestamp?: string | null;
  /** The gateway sets it, to the role and holder of the token. */
  made_by?: string | null;
  /** The gateway's time, with that. */
  made_at?: string | null;
  /** The `event_id` to take out. A void cannot be voided. */
  target: string;
}
