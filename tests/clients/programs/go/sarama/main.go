// sarama, current or 1.38, behind the interface that clients.py describes.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/IBM/sarama"

	. "ottla/clients/calls"
)

var transactional sarama.SyncProducer

func main() {
	Serve(func(r Request) any {
		switch r.Call {
		case "produce":
			producer := Must(sarama.NewSyncProducer(r.Servers(), configure(r)))
			defer producer.Close()
			write(r, producer)
		case "read":
			read(r)
		case "join":
			consume(r, show)
		case "init":
			if transactional != nil {
				transactional.Close()
			}
			transactional = Must(sarama.NewSyncProducer(r.Servers(), configure(r)))
		case "send":
			Check(transactional.BeginTxn())
			write(r, transactional)
		case "end":
			end(r)
		case "relay":
			relay(r)
		default:
			return administer(r)
		}
		return nil
	})
}

func configure(r Request) *sarama.Config {
	config := sarama.NewConfig()
	producer, consumer, group := &config.Producer, &config.Consumer, &config.Consumer.Group
	producer.Return.Successes = true
	consumer.Offsets.Initial = sarama.OffsetOldest
	consumer.Retry.Backoff = r.Duration("reconnect.backoff.max.ms", consumer.Retry.Backoff)
	for name, value := range r.Settings {
		switch name {
		case "compression.type":
			Check(producer.Compression.UnmarshalText([]byte(value)))
			if value == "zstd" {
				require(config, sarama.V2_1_0_0)
			}
		case "transactional.id":
			producer.Transaction.ID, producer.Idempotent, producer.RequiredAcks = value, true, sarama.WaitForAll
			config.Net.MaxOpenRequests = 1
		case "enable.auto.commit":
			consumer.Offsets.AutoCommit.Enable = value == "true"
		case "max.partition.fetch.bytes":
			consumer.Fetch.Default = int32(r.Int(name, 0))
		case "group.instance.id":
			group.InstanceId = value
			require(config, sarama.V2_3_0_0)
		case "partition.assignment.strategy":
			group.Rebalance.GroupStrategies = cooperative()
		case "auto.commit.interval.ms":
			consumer.Offsets.AutoCommit.Interval = r.Duration(name, 0)
		case "heartbeat.interval.ms":
			group.Heartbeat.Interval = r.Duration(name, 0)
		case "session.timeout.ms":
			group.Session.Timeout = r.Duration(name, 0)
		}
	}
	if r.ReadsCommitted() {
		consumer.IsolationLevel = sarama.ReadCommitted
	}
	return config
}

// sarama is told the broker's release, and 1.38 assumes 1.0. That is raised only for what needs more.
func require(config *sarama.Config, version sarama.KafkaVersion) {
	if !config.Version.IsAtLeast(version) {
		config.Version = version
	}
}

func write(r Request, producer sarama.SyncProducer) {
	var messages []*sarama.ProducerMessage
	for _, it := range r.Records {
		key, value := sarama.ByteEncoder(it.Key), sarama.ByteEncoder(it.Payload)
		message := &sarama.ProducerMessage{Topic: r.Topic, Timestamp: time.UnixMilli(it.Ts), Key: key, Value: value}
		for pair := range slices.Chunk(it.Headers, 2) {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: pair[0], Value: pair[1]})
		}
		messages = append(messages, message)
	}
	Check(producer.SendMessages(messages))
}

func end(r Request) {
	if r.Commit {
		Check(transactional.CommitTxn())
	} else {
		Check(transactional.AbortTxn())
	}
}

func read(r Request) {
	consumer := Must(sarama.NewConsumer(r.Servers(), configure(r)))
	defer consumer.Close()
	partition := Must(consumer.ConsumePartition(r.Topic, 0, sarama.OffsetOldest))
	defer partition.AsyncClose()
	for message := range partition.Messages() {
		if show(message); message.Offset >= r.Offset {
			return
		}
	}
}

func relay(r Request) {
	var leave context.CancelFunc
	r.Context, leave = context.WithCancel(r.Context)
	var taken *sarama.ConsumerMessage
	consume(r, func(message *sarama.ConsumerMessage) {
		if taken == nil {
			taken = message
			leave()
		}
	})
	Check(transactional.BeginTxn())
	Check(transactional.SendMessages([]*sarama.ProducerMessage{{Topic: r.Target, Value: sarama.ByteEncoder(taken.Value)}}))
	Check(transactional.AddMessageToTxn(taken, r.Settings["group.id"], nil))
	end(r)
}

// consume is a member of the group until the request's context ends.
func consume(r Request, handle func(*sarama.ConsumerMessage)) {
	config := configure(r)
	group := Must(sarama.NewConsumerGroup(r.Servers(), r.Settings["group.id"], config))
	defer group.Close()
	for r.Err() == nil {
		if err := group.Consume(r, []string{r.Topic}, member(handle)); err != nil {
			fmt.Fprintln(os.Stderr, err)
			time.Sleep(config.Consumer.Retry.Backoff)
		}
	}
}

type member func(*sarama.ConsumerMessage)

func (member) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	Announce("assigned", []int32{claim.Partition()})
	defer Announce("revoked", []int32{claim.Partition()})
	for message := range claim.Messages() {
		handle(message)
		session.MarkMessage(message, "")
	}
	return nil
}

func show(it *sarama.ConsumerMessage) {
	record := Record{Partition: it.Partition, Offset: it.Offset, Ts: it.Timestamp.UnixMilli(), Key: it.Key, Payload: it.Value}
	for _, header := range it.Headers {
		record.Headers = append(record.Headers, header.Key, header.Value)
	}
	Print(record)
}
