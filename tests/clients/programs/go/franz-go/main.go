// franz-go behind the interface that clients.py describes.
package main

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	. "ottla/clients/calls"
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

var transactional *kgo.Client

func main() {
	Serve(func(r Request) any {
		switch r.Call {
		case "produce":
			client := connect(r)
			defer client.Close()
			write(r, client)
		case "read":
			read(r)
		case "join":
			join(r)
		case "init":
			if transactional != nil {
				transactional.Close()
			}
			transactional = connect(r)
			_, _, err := transactional.ProducerID(r)
			Check(err)
		case "send":
			Check(transactional.BeginTransaction())
			write(r, transactional)
		case "end":
			Check(transactional.EndTransaction(r, kgo.TransactionEndTry(r.Commit)))
		case "relay":
			relay(r)
		default:
			return administer(r)
		}
		return nil
	})
}

func options(r Request) []kgo.Opt {
	options := []kgo.Opt{kgo.SeedBrokers(r.Servers()...)}
	for name, value := range r.Settings {
		switch name {
		case "compression.type":
			options = append(options, kgo.ProducerBatchCompression(codecs[value]))
		case "transactional.id":
			options = append(options, kgo.TransactionalID(value))
		case "max.partition.fetch.bytes":
			options = append(options, kgo.FetchMaxPartitionBytes(int32(r.Int(name, 0))))
		case "group.id":
			options = append(options, kgo.ConsumerGroup(value), kgo.ConsumeTopics(r.Topic))
		case "group.instance.id":
			options = append(options, kgo.InstanceID(value))
		case "group.protocol":
			options = append(options, kgo.ServerSideBalancer())
		case "partition.assignment.strategy":
			options = append(options, kgo.Balancers(kgo.RangeBalancer()))
		case "auto.commit.interval.ms":
			options = append(options, kgo.AutoCommitInterval(r.Duration(name, 0)))
		case "heartbeat.interval.ms":
			options = append(options, kgo.HeartbeatInterval(r.Duration(name, 0)))
		case "session.timeout.ms":
			options = append(options, kgo.SessionTimeout(r.Duration(name, 0)))
		}
	}
	if r.ReadsCommitted() {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return options
}

func connect(r Request, more ...kgo.Opt) *kgo.Client {
	return Must(kgo.NewClient(append(options(r), more...)...))
}

func write(r Request, client *kgo.Client) {
	var records []*kgo.Record
	for _, it := range r.Records {
		record := &kgo.Record{Topic: r.Topic, Timestamp: time.UnixMilli(it.Ts), Key: it.Key, Value: it.Payload}
		for pair := range slices.Chunk(it.Headers, 2) {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(pair[0]), Value: pair[1]})
		}
		records = append(records, record)
	}
	Check(client.ProduceSync(r, records...).FirstErr())
}

func read(r Request) {
	client := connect(r, kgo.ConsumeTopics(r.Topic))
	defer client.Close()
	for offset := int64(-1); offset < r.Offset; {
		fetches := client.PollFetches(r)
		Check(fetches.Err())
		for record := range fetches.RecordsAll() {
			show(record)
			offset = record.Offset
		}
	}
}

func join(r Request) {
	announce := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			Announce(event, append([]int32{}, partitions[r.Topic]...))
		}
	}
	client := connect(r, kgo.OnPartitionsAssigned(announce("assigned")), kgo.OnPartitionsRevoked(announce("revoked")))
	defer client.Close()
	for r.Err() == nil {
		client.PollFetches(r).EachRecord(show)
	}
}

// Only a session sends offsets in a transaction, and it has a producer of its own.
func relay(r Request) {
	id := kgo.TransactionalID(transactional.OptValue(kgo.TransactionalID).(string))
	session := Must(kgo.NewGroupTransactSession(append(options(r), id)...))
	defer session.Close()
	fetches := session.PollRecords(r, 1)
	Check(fetches.Err())
	Check(session.Begin())
	Check(session.ProduceSync(r, &kgo.Record{Topic: r.Target, Value: fetches.Records()[0].Value}).FirstErr())
	Must(session.End(r, kgo.TransactionEndTry(r.Commit)))
}

func show(it *kgo.Record) {
	record := Record{Partition: it.Partition, Offset: it.Offset, Ts: it.Timestamp.UnixMilli(), Key: it.Key, Payload: it.Value}
	for _, header := range it.Headers {
		record.Headers = append(record.Headers, Text(header.Key), header.Value)
	}
	Print(record)
}
