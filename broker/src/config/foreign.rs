//! The names that Kafka has, or had, or that Confluent has, and that no table here does: which of
//! them are passed over, and which stop the start because a broker without them would be unsafe.

use Fate::{Cluster, NoEffect, Refused};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Cluster,
    NoEffect(&'static str),
    /// With the cause and the remedy.
    Refused(&'static str),
}

pub(super) const CLUSTER_ONLY: &str = "only a cluster of several processes needs it.";

/// The first pattern that fits counts. `*` is any text, and `NAME=VALUE` fits only that value.
pub(super) static FOREIGN: &[(Fate, &str)] = &[
    (
        NoEffect("that is how Ottla works anyway."),
        "max.connections.per.ip=2147483647 max.connection.creation.rate=2147483647
         log.message.timestamp.difference.max.ms=9223372036854775807 principal.builder.class=\
         org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder",
    ),
    (
        Refused("Ottla is broker and controller in one, so it needs no such node; leave this one out."),
        "process.roles=controller",
    ),
    (
        Refused("Kafka 3.0 dropped it; give the address with listeners and advertised.listeners."),
        "host.name port advertised.host.name advertised.port",
    ),
    (
        Refused("Kafka 4.0 dropped it; use log.message.timestamp.before.max.ms and .after.max.ms."),
        "log.message.timestamp.difference.max.ms",
    ),
    (
        Refused("Ottla runs no Java classes, and would let through what this one may refuse."),
        "create.topic.policy.class.name alter.config.policy.class.name client.quota.callback.class
         principal.builder.class security.providers ssl.provider ssl.engine.factory.class
         *sasl.server.callback.handler.class *sasl.login.callback.handler.class *sasl.login.class
         *sasl.client.callback.handler.class",
    ),
    (
        Refused("Ottla limits connections only as a whole; use max.connections, or a firewall."),
        "max.connections.per.ip max.connections.per.ip.overrides max.connection.creation.rate",
    ),
    (
        Refused("Ottla has neither Kerberos nor OAuth; use PLAIN, SCRAM or client certificates."),
        "sasl.kerberos.* sasl.oauthbearer.* oauthbearer.sasl.* gssapi.sasl.*",
    ),
    (
        Refused("Ottla has Kafka's ACLs, but not Confluent's roles; grant the rights with kafka-acls."),
        "confluent.authorizer.* confluent.metadata.server.*",
    ),
    (
        Refused("Ottla has a tier of its own; name the bucket with --tier, and leave this out."),
        "remote.log.storage.manager.class.name",
    ),
    (
        Refused("Ottla reads no such file; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."),
        "confluent.tier.s3.cred.file.path",
    ),
    (
        Refused("Ottla sends no key with its objects; set the bucket's own encryption."),
        "confluent.tier.s3.sse.customer.encryption.key",
    ),
    (
        Refused("as in Kafka, it can be set only on the running broker; use kafka-configs."),
        "leader.replication.throttled.rate follower.replication.throttled.rate
         replica.alter.log.dirs.io.max.bytes.per.second",
    ),
    (
        Refused("it is Bitnami's; use listener.name.NAME.ssl.client.auth."),
        "tls.*.client.auth",
    ),
    (
        Cluster,
        "process.roles controller.* controlled.shutdown.* zookeeper.* metadata.* internal.metadata.*
         inter.broker.* security.inter.broker.protocol sasl.mechanism.inter.broker.protocol
         sasl.mechanism.controller.protocol sasl.login.* control.plane.listener.name
         early.start.listeners broker.heartbeat.interval.ms broker.session.timeout.ms
         broker.id.generation.enable reserved.broker.max.id initial.broker.registration.timeout.ms
         server.max.startup.time.ms request.timeout.ms socket.connection.setup.* replica.fetch.*
         replica.socket.* replica.selector.class replica.high.watermark.checkpoint.interval.ms
         replica.lag.max.messages follower.fetch.last.tiered.offset.enable
         leader.imbalance.per.broker.percentage unclean.leader.election.interval.ms
         eligible.leader.replicas.enable add.partitions.to.txn.* log.dir.failure.timeout.ms
         password.encoder.* confluent.balancer.* confluent.cluster.link.*",
    ),
    (
        NoEffect("every volume keeps the state of groups and transactions, and not in a topic."),
        "offsets.topic.* offsets.commit.* offsets.load.buffer.size transaction.state.log.*",
    ),
    (
        NoEffect("there are no share groups or streams groups."),
        "group.share.* share.* group.streams.* errors.deadletterqueue.*",
    ),
    (
        NoEffect("there are no quotas, delegation tokens or two-phase commits."),
        "quota.* *.quota.window.* remote.log.manager.copy.max.bytes.per.second
         remote.log.manager.fetch.max.bytes.per.second delegation.token.*
         transaction.two.phase.commit.enable",
    ),
    (
        NoEffect("the metrics are at /metrics."),
        "metric.reporters metrics.* kafka.metrics.* kafka.csv.metrics.* auto.include.jmx.reporter
         telemetry.max.bytes",
    ),
    (
        NoEffect("it is for Java's TLS."),
        "ssl.allow.dn.changes ssl.allow.san.changes ssl.keymanager.algorithm
         ssl.trustmanager.algorithm ssl.secure.random.implementation",
    ),
    (NoEffect("the tier is built in."), "remote.log.metadata.* remote.log.storage.manager.* rsm.* rlmm.*"),
    (NoEffect("`env`, `file` and `dir` are always there."), "config.providers config.providers.*"),
    (NoEffect("batches are kept and served in format 2."), "log.message.format.version log.message.downconversion.enable"),
    (NoEffect("`ottla volume` takes a disk out of use."), "cordoned.log.dirs"),
    (
        NoEffect("it tunes a part of Kafka that Ottla does not have."),
        "socket.send.buffer.bytes socket.receive.buffer.bytes socket.listen.backlog.size
         queued.max.requests max.request.partition.size.limit *.purgatory.purge.interval.requests
         num.replica.alter.log.dirs.threads log.cleaner.io.* log.flush.scheduler.interval.ms
         log.flush.start.offset.checkpoint.interval.ms log.initial.task.delay.ms
         producer.id.expiration.check.interval.ms group.coordinator.*
         group.consumer.*assignment.interval.ms group.consumer.assignor.offload.enable
         group.consumer.regex.refresh.interval.ms remote.list.offsets.request.timeout.ms
         remote.log.index.* remote.log.manager.*thread.pool.size remote.log.manager.task.retry.*
         remote.log.reader.max.pending.tasks unstable.*",
    ),
    (
        NoEffect("it is a client's setting, which Kafka's broker passes over too."),
        "bootstrap.servers security.protocol sasl.mechanism acks max.request.size
         max.partition.fetch.bytes fetch.min.bytes fetch.message.max.bytes auto.offset.reset",
    ),
    (NoEffect("it is for a part of Confluent Platform."), "confluent.* kafka.rest.*"),
];

/// The fate of `name` with this value, and whether a pattern has the name in full.
pub(super) fn fate(name: &str, value: &str) -> Option<(Fate, bool)> {
    let (fate, pattern) = patterns().find(|(_, pattern)| match pattern.split_once('=') {
        Some((wanted, only)) => name == wanted && value.eq_ignore_ascii_case(only),
        None => fits(pattern, name),
    })?;
    let is_unset = matches!(fate, Refused(_)) && value.is_empty();
    Some((if is_unset { NoEffect("it is empty.") } else { fate }, !pattern.contains('*')))
}

/// Those that a pattern has in full.
pub(super) fn names() -> impl Iterator<Item = (Fate, &'static str)> {
    let full = patterns().filter(|(_, pattern)| !pattern.contains('*'));
    full.map(|(fate, pattern)| (fate, pattern.split_once('=').map_or(pattern, |it| it.0)))
}

fn patterns() -> impl Iterator<Item = (Fate, &'static str)> {
    FOREIGN.iter().flat_map(|&(fate, list)| list.split_whitespace().map(move |it| (fate, it)))
}

pub(super) fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == name };
    let Some(rest) = name.strip_prefix(start) else { return false };
    match pattern.split_once('*') {
        None => rest.ends_with(pattern),
        Some((middle, _)) => rest.find(middle).is_some_and(|at| fits(pattern, &rest[at..])),
    }
}
