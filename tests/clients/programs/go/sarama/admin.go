package main

import (
	"maps"
	"slices"

	"github.com/IBM/sarama"

	. "ottla/clients/calls"
)

var needs = map[string]sarama.KafkaVersion{"delete_group": sarama.V1_1_0_0, "delete_offset": sarama.V2_4_0_0}

func administer(r Request) any {
	config := configure(r)
	require(config, needs[r.Call])
	client := Must(sarama.NewClient(r.Servers(), config))
	admin := Must(sarama.NewClusterAdminFromClient(client))
	defer admin.Close()
	topic, group := r.Topic, r.Topic

	switch r.Call {
	case "create_topic":
		detail := sarama.TopicDetail{NumPartitions: r.Count, ReplicationFactor: 1, ConfigEntries: r.ConfigPointers()}
		Check(admin.CreateTopic(topic, &detail, false))
	case "partitions":
		return Must(admin.ListTopics())[topic].NumPartitions
	case "add_partitions":
		Check(admin.CreatePartitions(topic, r.Count, nil, false))
	case "delete_topic":
		Check(admin.DeleteTopic(topic))
	case "configs":
		configs := map[string]string{}
		for _, entry := range Must(admin.DescribeConfig(sarama.ConfigResource{Type: sarama.TopicResource, Name: topic})) {
			configs[entry.Name] = entry.Value
		}
		return configs
	case "set_configs":
		Check(admin.AlterConfig(sarama.TopicResource, topic, r.ConfigPointers(), false))
	case "offset_at":
		return Must(client.GetOffset(topic, 0, r.Ts))
	case "delete_records":
		Check(admin.DeleteRecords(topic, map[int32]int64{0: r.Offset}))
	case "groups":
		return slices.Collect(maps.Keys(Must(admin.ListConsumerGroups())))
	case "assignment":
		for _, member := range Must(admin.DescribeConsumerGroups([]string{group}))[0].Members {
			return Must(member.GetMemberAssignment()).Topics[topic]
		}
	case "delete_group":
		Check(admin.DeleteConsumerGroup(group))
	case "committed":
		return Must(admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: {0}})).GetBlock(topic, 0).Offset
	case "set_offset":
		offsets := Must(sarama.NewOffsetManagerFromClient(group, client))
		Must(offsets.ManagePartition(topic, 0)).MarkOffset(r.Offset, "")
		Check(offsets.Close())
	case "delete_offset":
		Check(admin.DeleteConsumerGroupOffset(group, topic, 0))
	default:
		panic("no such call")
	}
	return nil
}
