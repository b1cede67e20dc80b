// kafkajs behind the interface that clients.py describes.

const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const readline = require("node:readline");
const kafkajs = require("kafkajs");

const { AssignerProtocol, CompressionCodecs, CompressionTypes } = kafkajs;
const { TOPIC } = kafkajs.ConfigResourceTypes;

/**
 * @typedef {{ts: number, key: string | null, payload: string | null, headers: string[]}} Sent
 * @typedef {Record<string, string>} Strings
 * @typedef {{
 *   call: string, topic: string, target: string, settings: Strings, configs: Strings,
 *   records: Sent[], count: number, offset: number, ts: number, commit: boolean,
 * }} Request
 */

// It ships only gzip. Its manual names this package for snappy.
// @ts-expect-error: the package has no types.
CompressionCodecs[CompressionTypes.Snappy] = require("kafkajs-snappy");
/** @type {Record<string, kafkajs.CompressionTypes>} */
const CODECS = { gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy };

/** @type {kafkajs.Producer} */
let transactional;
/** @type {kafkajs.Transaction} */
let transaction;

/** @param {Request} request */
async function answer(request) {
  const { settings } = request;
  const kafka = new kafkajs.Kafka({
    brokers: settings["bootstrap.servers"].split(","),
    logLevel: kafkajs.logLevel.WARN,
    logCreator: () => (entry) => console.error(entry.label, JSON.stringify(entry.log)),
  });
  const createPartitioner = kafkajs.Partitioners.DefaultPartitioner; // It warns unless told.
  switch (request.call) {
    case "produce":
      return connected(kafka.producer({ createPartitioner }), (it) => write(request, it));
    case "read":
      return consume(request, kafka, (it) => show(it) >= request.offset);
    case "join":
      return consume(request, kafka, (it) => show(it) < 0, once(process, "SIGTERM"));
    case "init":
      await transactional?.disconnect();
      transactional = kafka.producer({
        createPartitioner,
        transactionalId: settings["transactional.id"],
        idempotent: true,
        maxInFlightRequests: 1,
      });
      return transactional.connect();
    case "send":
      transaction = await transactional.transaction();
      return write(request, transaction);
    case "end":
      return end(request);
    case "relay":
      return relay(request, kafka);
    default:
      return connected(kafka.admin(), (it) => administer(request, it));
  }
}

/**
 * @template {{connect(): Promise<void>, disconnect(): Promise<void>}} Client
 * @param {Client} client
 * @param {(client: Client) => Promise<unknown>} use
 */
async function connected(client, use) {
  await client.connect();
  return use(client).finally(() => client.disconnect());
}

/** @type {(request: Request, sender: kafkajs.Producer | kafkajs.Transaction) => Promise<void>} */
async function write({ topic, settings, records }, sender) {
  const messages = records.map(({ ts, key, payload, headers: flat }) => {
    /** @type {Record<string, string[]>} */
    const headers = {};
    for (let i = 0; i < flat.length; i += 2) {
      headers[flat[i]] = [...(headers[flat[i]] ?? []), flat[i + 1]];
    }
    return { timestamp: String(ts), key, value: payload, headers };
  });
  await sender.send({ topic, messages, compression: CODECS[settings["compression.type"]] });
}

/** @param {Request} request */
function end({ commit }) {
  return commit ? transaction.commit() : transaction.abort();
}

/** @type {(request: Request, kafka: kafkajs.Kafka) => Promise<void>} */
async function relay(request, kafka) {
  /** @type {kafkajs.KafkaMessage[]} */
  const taken = [];
  await consume(request, kafka, ({ message }) => taken.push(message) > 0);
  const [{ value, offset }] = taken;
  const partitions = [{ partition: 0, offset: String(Number(offset) + 1) }];
  transaction = await transactional.transaction();
  await transaction.send({ topic: request.target, messages: [{ value }] });
  await transaction.sendOffsets({
    consumerGroupId: request.settings["group.id"],
    topics: [{ topic: request.topic, partitions }],
  });
  await end(request);
}

/**
 * Reads as a member of a group, the only way that kafkajs has, until it is done or stopped.
 * @param {Request} request
 * @param {kafkajs.Kafka} kafka
 * @param {(payload: kafkajs.EachMessagePayload) => boolean} isLast
 * @param {Promise<unknown>} stopped
 */
async function consume({ topic, settings }, kafka, isLast, stopped = new Promise(() => {})) {
  const number = (/** @type {string} */ name) => Number(settings[name]) || undefined;
  const consumer = kafka.consumer({
    groupId: settings["group.id"] ?? randomUUID(),
    readUncommitted: settings["isolation.level"] === "read_uncommitted",
    maxBytesPerPartition: number("max.partition.fetch.bytes"),
    heartbeatInterval: number("heartbeat.interval.ms"),
    sessionTimeout: number("session.timeout.ms"),
    maxWaitTimeInMs: 200, // Heartbeats and leaving wait for the fetch, by default 5 seconds.
  });
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) =>
    print({ owns: payload.memberAssignment[topic] ?? [] }),
  );
  await connected(consumer, async () => {
    await consumer.subscribe({ topics: [topic], fromBeginning: true });
    const done = new Promise((resolve, reject) => {
      const autoCommit = settings["enable.auto.commit"] !== "false";
      consumer
        .run({ autoCommit, eachMessage: async (it) => void (isLast(it) && resolve(null)) })
        .catch(reject);
    });
    await Promise.race([done, stopped]);
  });
}

/**
 * Prints a record, and returns its offset.
 * @param {kafkajs.EachMessagePayload} payload
 */
function show({ partition, message }) {
  const offset = Number(message.offset);
  print({
    partition,
    offset,
    ts: Number(message.timestamp),
    key: message.key?.toString() ?? null,
    payload: message.value?.toString() ?? null,
    headers: Object.entries(message.headers ?? {}).flatMap(([name, values]) =>
      [values].flat().flatMap((value) => [name, String(value)]),
    ),
  });
  return offset;
}

/** @type {(request: Request, admin: kafkajs.Admin) => Promise<unknown>} */
async function administer({ call, topic, configs = {}, count, offset, ts }, admin) {
  const groupId = topic;
  const resource = { type: TOPIC, name: topic };
  const configEntries = Object.entries(configs).map(([name, value]) => ({ name, value }));
  const partitions = [{ partition: 0, offset: String(offset) }];
  switch (call) {
    case "create_topic":
      return admin.createTopics({ topics: [{ topic, numPartitions: count, configEntries }] });
    case "partitions":
      return (await admin.fetchTopicMetadata({ topics: [topic] })).topics[0].partitions.length;
    case "add_partitions":
      return admin.createPartitions({ topicPartitions: [{ topic, count }] });
    case "delete_topic":
      return admin.deleteTopics({ topics: [topic] });
    case "configs": {
      const reply = await admin.describeConfigs({ resources: [resource], includeSynonyms: false });
      const entries = reply.resources[0].configEntries;
      return Object.fromEntries(entries.map((it) => [it.configName, it.configValue]));
    }
    case "set_configs":
      return admin.alterConfigs({
        validateOnly: false,
        resources: [{ ...resource, configEntries }],
      });
    case "offset_at":
      return Number((await admin.fetchTopicOffsetsByTimestamp(topic, ts))[0].offset);
    case "delete_records":
      await admin.fetchTopicOffsets(topic); // It does not load the metadata that it needs.
      return admin.deleteTopicRecords({ topic, partitions });
    case "groups":
      return (await admin.listGroups()).groups.map((it) => it.groupId);
    case "assignment": {
      const [member] = (await admin.describeGroups([groupId])).groups[0].members;
      return AssignerProtocol.MemberAssignment.decode(member.memberAssignment)?.assignment[topic];
    }
    case "delete_group":
      return admin.deleteGroups([groupId]);
    case "committed":
      return Number((await admin.fetchOffsets({ groupId }))[0].partitions[0].offset);
    case "set_offset":
      return admin.setOffsets({ groupId, topic, partitions });
    default:
      throw new Error(`no such call: ${call}`);
  }
}

/** @param {object} line */
function print(line) {
  console.log(JSON.stringify(line));
}

async function serve() {
  const given = process.argv.slice(2);
  for await (const line of given.length ? given : readline.createInterface(process.stdin)) {
    await answer(JSON.parse(line)).then(
      (result) => print({ result: result ?? null }),
      (error) => print({ error: `${error} ${error.type ?? ""}` }),
    );
  }
  process.exit();
}

serve();
