package main

import (
	"github.com/twmb/franz-go/pkg/kadm"

	. "ottla/clients/calls"
)

func administer(r Request) any {
	admin := kadm.NewClient(connect(r))
	defer admin.Close()
	topic, group := r.Topic, r.Topic
	offsets := kadm.OffsetsList{{Topic: topic, At: r.Offset, LeaderEpoch: -1}}.Offsets()

	switch r.Call {
	case "create_topic":
		Must(admin.CreateTopic(r, r.Count, 1, r.ConfigPointers(), topic))
	case "partitions":
		return len(Must(admin.ListTopics(r, topic))[topic].Partitions)
	case "add_partitions":
		Check(Must(admin.UpdatePartitions(r, int(r.Count), topic)).Error())
	case "delete_topic":
		Must(admin.DeleteTopic(r, topic))
	case "configs":
		configs := map[string]*string{}
		for _, config := range Must(admin.DescribeTopicConfigs(r, topic))[0].Configs {
			configs[config.Key] = config.Value
		}
		return configs
	case "set_configs":
		var changes []kadm.AlterConfig
		for name, value := range r.ConfigPointers() {
			changes = append(changes, kadm.AlterConfig{Name: name, Value: value})
		}
		Check(Must(admin.AlterTopicConfigs(r, changes, topic))[0].Err)
	case "offset_at":
		return Must(admin.ListOffsetsAfterMilli(r, r.Ts, topic))[topic][0].Offset
	case "delete_records":
		Check(Must(admin.DeleteRecords(r, offsets)).Error())
	case "groups":
		return Must(admin.ListGroups(r)).Groups()
	case "assignment":
		if described := Must(admin.DescribeConsumerGroups(r, group)); described.Error() == nil {
			return described.AssignedPartitions().Sorted()[0].Partitions
		}
		return Must(admin.DescribeGroups(r, group)).AssignedPartitions().Sorted()[0].Partitions
	case "delete_group":
		Must(admin.DeleteGroup(r, group))
	case "committed":
		return Must(admin.FetchOffsets(r, group))[topic][0].At
	case "set_offset":
		Check(admin.CommitAllOffsets(r, group, offsets))
	case "delete_offset":
		Check(Must(admin.DeleteOffsets(r, group, offsets.TopicsSet())).Error())
	default:
		panic("no such call")
	}
	return nil
}
