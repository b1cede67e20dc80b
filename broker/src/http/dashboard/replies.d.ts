// What the admin API answers, as far as the page reads it. docs/admin-api.md has the meanings.

/** A bigint only if a number would round it. */
export type Long = number | bigint;

export type Page<Item> = { total: number; items: Item[] };
export type Place = "remote" | "both" | "local";
export type Storage = Record<Place, { segments: number; bytes: number }> & { object_bytes: number };
type Rates = { bytes_in_per_second: number; bytes_out_per_second: number };

export type Counter =
  | "bytes_in"
  | "records_in"
  | "bytes_out_from_disk"
  | "bytes_out_from_tier"
  | "uploaded_bytes";

export type Problem = {
  kind: string;
  severity: "degraded" | "unready" | "unhealthy";
  message: string;
  detail: string | null;
};

export type Overview = {
  version: string;
  cluster_id: string;
  time: number;
  started: number;
  uptime_ms: number;
  problems: Problem[];
  read_only: string | null;
  tier: { location: string; is_default: boolean; backup_lag_ms: number | null };
  topic_defaults: { partitions: number; replication_factor: number; tiered: boolean };
  topics: number;
  partitions: number;
  groups: number;
  connections: number;
  storage: Storage;
  counters: Record<Counter, number>;
};

export type Topic = Rates & {
  topic: string;
  partitions: number;
  troubled_partitions: number;
  offline_partitions: number;
  replication_factor: number;
  tiered: boolean;
  compacted: boolean;
  storage: Storage;
};

export type Config = { name: string; value: string | null; source: string };
export type TopicDetails = Topic & { configs: Config[] };

export type Run = {
  place: Place;
  count: number;
  base_offset: Long;
  end_offset: Long;
  bytes: number;
  last_write: number;
};

export type Log = Rates & {
  log_start_offset: Long;
  last_stable_offset: Long;
  high_watermark: Long;
  storage: Storage;
  segments: Run[];
  fetch_offsets: Long[];
};

export type Consumer = { group: string; members: number; offset: Long; lag: Long | null };

export type Partition = {
  topic: string;
  partition: number;
  health: "ok" | "under_replicated" | "below_min_in_sync" | "offline";
  reason: string | null;
  leader: number | null;
  replicas: number[];
  in_sync: number[];
  moving_to: number[] | null;
  log: Log | null;
  groups: Consumer[];
  groups_omitted: number;
};

export type Field = string | { base64: string } | null;

export type StoredRecord = {
  offset: Long;
  timestamp: Long;
  source: "disk" | "tier";
  codec: string;
  transaction: "committed" | "aborted" | "pending" | "commit_marker" | "abort_marker" | null;
  key: Field;
  value: Field;
  headers: [Field, Field][];
  key_bytes: number | null;
  value_bytes: number | null;
  header_count: number;
  truncated: boolean;
};

export type Records = {
  log_start_offset: Long;
  high_watermark: Long;
  first_offset: Long;
  next_offset: Long;
  items: StoredRecord[];
};

export type Group = {
  group: string;
  type: string;
  state: string;
  members: number;
  partitions: number;
  offline_partitions: number;
  lag: Long;
  last_commit: number | null;
};

export type Position = {
  topic: string;
  partition: number;
  offset: Long;
  last_commit: number;
  lag: Long | null;
  log_start_offset: Long | null;
  local_start_offset: Long | null;
  high_watermark: Long | null;
  client_id: string | null;
};

export type Member = {
  member_id: string;
  instance_id: string | null;
  client_id: string;
  client_host: string;
  partitions: number;
};

export type Volume = Rates & {
  id: number;
  path: string;
  rack: string;
  host: string;
  port: number;
  state: "online" | "failed" | "offline";
  reason: string | null;
  used_bytes: number | null;
  free_bytes: number | null;
  capacity_bytes: number | null;
  replicas: number;
  leaders: number;
  out_of_sync: number;
  leaderless: number;
};

export type Span = { base_offset: Long; end_offset: Long; segments: number; bytes: number };

export type Verdict = {
  topic: string;
  partition: number | null;
  reason: string;
  applied: boolean;
} & (
  | ({ action: "delete" } & Span)
  | { action: "tier"; upload: Span | null; evict: Span | null; roll: boolean }
  | { action: "encode"; codec: string; level: number | null }
  | { action: "place"; replicas: number[] }
  | { action: "keep" | "refuse" }
);

export type Version = {
  module: string;
  decisions: string[];
  topics: string;
  parameters: Record<string, string>;
  from_file: boolean;
  loaded: number;
};

export type Difference = {
  topic: string;
  partition: number | null;
  active: Verdict | null;
  candidate: Verdict | null;
};

export type Policy = {
  name: string;
  mode: "active" | "shadow";
  state: "running" | "failing" | "broken" | "missing" | "unloaded";
  version: Version | null;
  problem: string | null;
  topics: number;
  paused_topics: number;
  calls: number;
  failures: number;
  fuel: Long;
  micros: Long;
  disagreements: number;
  latest_failure: string | null;
  latest_disagreement: Difference | null;
  earlier: Version[];
};

export type Entry = {
  id: Long;
  time: number;
  question: string;
  policy: string;
  module: string;
  mode: "active" | "shadow";
  verdicts: Verdict[];
  verdicts_omitted: number;
  failure: string | null;
};
