use ottla::{Broker, NewTopic};
use rskafka::client::ClientBuilder;

#[tokio::test]
async fn orders_outlive_a_restart() -> Result<(), Box<dyn std::error::Error>> {
    let broker = Broker::temporary().topic(NewTopic::new("orders").partitions(3)).start().await?;
    let client = ClientBuilder::new(vec![broker.bootstrap_servers().into()]).build().await?;

    broker.restart().await?;
    assert_eq!(client.list_topics().await?[0].partitions.len(), 3);
    Ok(())
}
