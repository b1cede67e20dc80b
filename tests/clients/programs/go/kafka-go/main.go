// kafka-go behind the interface that clients.py describes.
package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go"

	. "ottla/clients/calls"
)

func main() {
	Serve(func(r Request) any {
		switch r.Call {
		case "produce":
			produce(r)
		case "read":
			read(r)
		case "join":
			join(r)
		default:
			return administer(r)
		}
		return nil
	})
}

// The default transport would keep connections and metadata from one call to the next.
func produce(r Request) {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	writer := kafka.Writer{Addr: kafka.TCP(r.Servers()...), Topic: r.Topic, RequiredAcks: kafka.RequireAll, Transport: transport}
	defer writer.Close()
	Check(writer.Compression.UnmarshalText([]byte(r.Settings["compression.type"])))
	var messages []kafka.Message
	for _, it := range r.Records {
		message := kafka.Message{Time: time.UnixMilli(it.Ts), Key: it.Key, Value: it.Payload}
		for pair := range slices.Chunk(it.Headers, 2) {
			message.Headers = append(message.Headers, kafka.Header{Key: string(pair[0]), Value: pair[1]})
		}
		messages = append(messages, message)
	}
	Check(writer.WriteMessages(r, messages...))
}

// A setting that is not given is zero, which selects the default.
func reader(r Request) *kafka.Reader {
	return kafka.NewReader(kafka.ReaderConfig{
		Brokers:           r.Servers(),
		Topic:             r.Topic,
		GroupID:           r.Settings["group.id"],
		MaxBytes:          r.Int("max.partition.fetch.bytes", 0),
		MaxWait:           500 * time.Millisecond, // Closing waits for the fetch, by default 10 seconds.
		CommitInterval:    r.Duration("auto.commit.interval.ms", 0),
		HeartbeatInterval: r.Duration("heartbeat.interval.ms", 0),
		SessionTimeout:    r.Duration("session.timeout.ms", 0),
		JoinGroupBackoff:  r.Duration("reconnect.backoff.max.ms", 0),
		Logger:            kafka.LoggerFunc(announceSubscription),
		ErrorLogger: kafka.LoggerFunc(func(format string, values ...any) {
			fmt.Fprintf(os.Stderr, format+"\n", values...)
		}),
	})
}

// A reader tells only its log which partitions it has.
func announceSubscription(format string, values ...any) {
	if format != "subscribed to topics and partitions: %+v" {
		return
	}
	partitions := []int{}
	for _, match := range regexp.MustCompile(`partition:(\d+)`).FindAllStringSubmatch(fmt.Sprintf(format, values...), -1) {
		partitions = append(partitions, Must(strconv.Atoi(match[1])))
	}
	Announce("owns", partitions)
}

func read(r Request) {
	reader := reader(r)
	defer reader.Close()
	for offset := int64(-1); offset < r.Offset; {
		message := Must(reader.ReadMessage(r))
		show(message)
		offset = message.Offset
	}
}

func join(r Request) {
	reader := reader(r)
	defer reader.Close()
	for r.Err() == nil {
		if message, err := reader.ReadMessage(r); err == nil {
			show(message)
		}
	}
}

func show(it kafka.Message) {
	record := Record{Partition: int32(it.Partition), Offset: it.Offset, Ts: it.Time.UnixMilli(), Key: it.Key, Payload: it.Value}
	for _, header := range it.Headers {
		record.Headers = append(record.Headers, Text(header.Key), header.Value)
	}
	Print(record)
}
