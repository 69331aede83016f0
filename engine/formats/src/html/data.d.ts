// The data that `commands/src/page.rs` puts into the page. Every text is untrusted, and has its control and
// bidirectional characters escaped, except for the names in `StackMemory`.

/** Text in gzip and then in base64. */
type Packed = string;

interface PageData {
  process: ProcessFacts;
  filter: { options: string; threads: number; tasks: number } | null;
  has_requests: boolean;
  warnings: { text: string; is_gap: boolean }[];
  verdict: Verdict;
  /** A frame's text, the length of its method's name, and whether it is a library's. */
  lines: [string, number, boolean][];
  memory: StackMemory | null;
}

interface ProcessFacts {
  main: string | null;
  pid: number | null;
  host: string | null;
  time: string | null;
  jvm: string;
  source: string | null;
  uptime: string | null;
  heap: string | null;
  exported_on: string | null;
  exported_by: string;
}

/** What the file holds. A row is one thread or task. The columns of names and requests may end early. */
interface Columns {
  /** The `PageData`. */
  data: Packed;
  stacks: Packed;
  groups: Packed;
  details: Packed;
  group: Packed;
  /** A thread's id or a task's address, or -1. */
  id: Packed;
  /** The row of a task's parent, or -1. */
  parent: Packed;
  bytes: Packed;
  name: Packed;
  request: Packed;
  wait: Packed;
  wait_text: Packed;
  wait_on: Packed;
  wait_behind: Packed;
  waits_left_out: number;
}

interface Stack {
  lines: number[];
  top: number | null;
  error: string | null;
}

interface Group {
  stack: number | null;
  state: string | null;
  kind: string;
  is_mounted: boolean;
  pin: string | null;
  /** A card, and the part that these threads have in it. */
  roles: [number, string][];
  is_selected: boolean;
}

/** A thread's id and label. */
type Peer = [number | null, string];

interface Details {
  row: number;
  os_tid: number | null;
  carrier: Peer | null;
  carries: Peer | null;
  error: string | null;
}

interface Verdict {
  outcome: "hung" | "held-up" | "clear" | null;
  shows_only_locks: boolean;
  cards: Card[];
  causes_left_out: number;
  resources: Resource[];
  resources_left_out: number;
}

type CardKind =
  "crash" | "proven" | "suspected" | "observation" | "bottleneck" | "unexplained" | "heading" | "heap" | "rest";

interface Card {
  kind: CardKind;
  lines: Span[][];
  roles: [string, string][];
  drawing: Drawing | null;
}

interface Span {
  text: string;
  link: Link | null;
}

interface Link {
  thread?: number;
  resource?: number;
  card?: number;
  role?: string;
}

interface Drawing {
  nodes: { kind: "resource" | "threads" | "crowd"; label: string; place: string | null; link: Link }[];
  edges: [number, number, string][];
  further_behind: string | null;
}

interface Resource {
  family: "pool" | "peer" | "lock" | "other";
  name: string;
  figures: string;
  capacity: number | null;
  in_use: number | null;
  waiting: number;
  holding: string;
  holder_count: number;
  holders: number[];
  statements: [number, string][];
  unheld: number | null;
}

type SizeName =
  | "reserved"
  | "guard"
  | "committed"
  | "resident"
  | "used"
  | "swapped"
  | "huge"
  | "nmt_committed"
  | "java_stack"
  | "java_stack_used";

type Sizes = Record<SizeName, number | null>;

type OsStack = Sizes & { os_tid: number; name: string | null; role: string };

interface StackMemory {
  stacks: OsStack[];
  totals: Sizes & {
    threads: number;
    exact: boolean;
    virtual_stacks: { count: number | null; bytes: number | null; in_heap: boolean };
    pools: { name: string; count: number; bytes: number }[];
    explanations: string[];
  };
}
