//! A cluster of three brokers inside this process, under a real Kafka client: it loses a broker,
//! restarts, and keeps every record.

use std::error::Error;
use std::time::UNIX_EPOCH;

use ottla::{Broker, NewTopic};
use rskafka::chrono::DateTime;
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, PartitionClient, UnknownTopicHandling};
use rskafka::record::Record;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result {
    let orders = NewTopic::new("orders").replication_factor(3).config("min.insync.replicas", 2);
    let broker = Broker::temporary().volumes(3).topic(orders).start().await?;
    println!("bootstrap.servers={}", broker.bootstrap_servers());

    let servers = broker.bootstrap_servers().split(',').map(String::from).collect();
    let client = ClientBuilder::new(servers).build().await?;
    let orders = client.partition_client("orders", 0, UnknownTopicHandling::Error).await?;

    // One of the three leads, so the client meets a failover.
    let mut sent = Vec::new();
    for volume in 1..=3 {
        broker.take_volume_offline(volume).await?;
        sent.push(send(&orders, format!("written while broker {volume} was down")).await?);
        broker.bring_volume_online(volume).await?;
    }
    broker.restart().await?;
    sent.push(send(&orders, "written after a restart".into()).await?);

    let (records, _) = orders.fetch_records(0, 1..1_000_000, 1_000).await?;
    let mut received = Vec::new();
    for it in records {
        let value = String::from_utf8(it.record.value.unwrap_or_default())?;
        println!("offset {}: {value}", it.offset);
        received.push(value);
    }
    assert_eq!(received, sent);

    let data_dir = broker.data_dir().to_owned();
    broker.shutdown().await?;
    assert!(!data_dir.exists());
    println!("stopped, and {} is gone", data_dir.display());
    Ok(())
}

async fn send(partition: &PartitionClient, value: String) -> Result<String> {
    let record = Record {
        key: None,
        value: Some(value.clone().into()),
        headers: Default::default(),
        timestamp: DateTime::UNIX_EPOCH + UNIX_EPOCH.elapsed()?,
    };
    partition.produce(vec![record], Compression::NoCompression).await?;
    Ok(value)
}
