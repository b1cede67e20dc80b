package main

import (
	"time"

	"github.com/segmentio/kafka-go"

	. "ottla/clients/calls"
)

func administer(r Request) any {
	transport := &kafka.Transport{}
	defer transport.CloseIdleConnections()
	admin := kafka.Client{Addr: kafka.TCP(r.Servers()...), Transport: transport}
	topic, group := r.Topic, r.Topic
	first := map[string][]int{topic: {0}}

	switch r.Call {
	case "create_topic":
		config := kafka.TopicConfig{Topic: topic, NumPartitions: int(r.Count), ReplicationFactor: 1}
		for name, value := range r.Configs {
			config.ConfigEntries = append(config.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
		}
		Check(Must(admin.CreateTopics(r, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{config}})).Errors[topic])
	case "partitions":
		return len(Must(admin.Metadata(r, &kafka.MetadataRequest{Topics: []string{topic}})).Topics[0].Partitions)
	case "add_partitions":
		topics := []kafka.TopicPartitionsConfig{{Name: topic, Count: r.Count}}
		Check(Must(admin.CreatePartitions(r, &kafka.CreatePartitionsRequest{Topics: topics})).Errors[topic])
	case "delete_topic":
		Check(Must(admin.DeleteTopics(r, &kafka.DeleteTopicsRequest{Topics: []string{topic}})).Errors[topic])
	case "configs":
		resources := []kafka.DescribeConfigRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: topic}}
		configs := map[string]string{}
		for _, entry := range Must(admin.DescribeConfigs(r, &kafka.DescribeConfigsRequest{Resources: resources})).Resources[0].ConfigEntries {
			configs[entry.ConfigName] = entry.ConfigValue
		}
		return configs
	case "set_configs":
		resources := []kafka.IncrementalAlterConfigsRequestResource{{ResourceType: kafka.ResourceTypeTopic, ResourceName: topic}}
		for name, value := range r.Configs {
			resources[0].Configs = append(resources[0].Configs, kafka.IncrementalAlterConfigsRequestConfig{Name: name, Value: value})
		}
		Check(Must(admin.IncrementalAlterConfigs(r, &kafka.IncrementalAlterConfigsRequest{Resources: resources})).Resources[0].Error)
	case "offset_at":
		leader := Must(kafka.DialLeader(r, "tcp", r.Servers()[0], topic, 0))
		defer leader.Close()
		return Must(leader.ReadOffset(time.UnixMilli(r.Ts)))
	case "groups":
		var names []string
		for _, listed := range Must(admin.ListGroups(r, &kafka.ListGroupsRequest{})).Groups {
			names = append(names, listed.GroupID)
		}
		return names
	case "assignment":
		described := Must(admin.DescribeGroups(r, &kafka.DescribeGroupsRequest{GroupIDs: []string{group}}))
		return described.Groups[0].Members[0].MemberAssignments.Topics[0].Partitions
	case "delete_group":
		Check(Must(admin.DeleteGroups(r, &kafka.DeleteGroupsRequest{GroupIDs: []string{group}})).Errors[group])
	case "committed":
		return Must(admin.OffsetFetch(r, &kafka.OffsetFetchRequest{GroupID: group, Topics: first})).Topics[topic][0].CommittedOffset
	case "set_offset":
		offsets := map[string][]kafka.OffsetCommit{topic: {{Offset: r.Offset}}}
		Check(Must(admin.OffsetCommit(r, &kafka.OffsetCommitRequest{GroupID: group, GenerationID: -1, Topics: offsets})).Topics[topic][0].Error)
	case "delete_offset":
		Check(Must(admin.OffsetDelete(r, &kafka.OffsetDeleteRequest{GroupID: group, Topics: first})).Error)
	default:
		panic("no such call")
	}
	return nil
}
