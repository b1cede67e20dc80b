"""aiokafka behind the interface that clients.py describes."""

import asyncio
import signal
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from calls import announcer, keywords, records_to_send, serve, show

transactional = None


async def answer(request):
    global transactional
    settings = keywords(request.settings)
    settings.pop("reconnect_backoff_max_ms", None)  # Its backoff does not grow.
    match request.call:
        case "produce":
            async with AIOKafkaProducer(**settings) as producer:
                await write(request, producer)
        case "init":
            if transactional:
                await transactional.stop()
            transactional = AIOKafkaProducer(**settings)
            await transactional.start()
        case "send":
            await transactional.begin_transaction()
            await write(request, transactional)
        case "end":
            await end(request)
        case "read" | "join" | "relay" | "offset_at" | "set_offset":
            if request.call == "set_offset":
                settings |= {"group_id": request.topic, "enable_auto_commit": False}
            async with AIOKafkaConsumer(**settings) as consumer:
                return await consume(request, consumer)
        case _:
            admin = AIOKafkaAdminClient(**settings)
            await admin.start()
            try:
                return await administer(request, admin)
            finally:
                await admin.close()


async def write(request, producer):
    await asyncio.gather(*[await producer.send(**record) for record in records_to_send(request)])


def end(request):
    if request.commit:
        return transactional.commit_transaction()
    return transactional.abort_transaction()


async def consume(request, consumer):
    first = TopicPartition(request.topic, 0)
    match request.call:
        case "read":
            consumer.assign([first])
            while show(await consumer.getone()) < request.offset:
                pass
        case "join":
            consumer.subscribe([request.topic], listener=announcer(ConsumerRebalanceListener))
            loop.add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
            with suppress(asyncio.CancelledError):
                async for record in consumer:
                    show(record)
        case "relay":
            consumer.subscribe([request.topic])
            record = await consumer.getone()
            await transactional.begin_transaction()
            await transactional.send_and_wait(request.target, record.value)
            offsets, group = {first: record.offset + 1}, request.settings["group.id"]
            await transactional.send_offsets_to_transaction(offsets, group)
            await end(request)
        case "offset_at":
            return (await consumer.offsets_for_times({first: request.ts}))[first].offset
        case "set_offset":
            consumer.assign([first])
            await consumer.commit({first: request.offset})


async def administer(request, admin):
    topic = group = request.topic
    first = TopicPartition(topic, 0)
    match request.call:
        case "create_topic":
            new = NewTopic(topic, request.count, 1, topic_configs=request.configs)
            await admin.create_topics([new])
        case "partitions":
            return len((await admin.describe_topics([topic]))[0]["partitions"])
        case "add_partitions":
            await admin.create_partitions({topic: NewPartitions(request.count)})
        case "delete_topic":
            await admin.delete_topics([topic])
        case "configs":
            [reply] = await admin.describe_configs([ConfigResource("topic", topic)])
            return {name: value for name, value, *_ in reply.resources[0][-1]}
        case "set_configs":
            await admin.alter_configs([ConfigResource("topic", topic, request.configs)])
        case "delete_records":
            await admin.delete_records({first: RecordsToDelete(request.offset)})
        case "groups":
            return [name for name, *_ in await admin.list_consumer_groups()]
        case "assignment":
            [reply] = await admin.describe_consumer_groups([group])
            [member] = reply.to_object()["groups"][0]["members"]
            decoded = ConsumerProtocolMemberAssignment.decode(member["member_assignment"])
            return dict(decoded.assignment)[topic]
        case "committed":
            return (await admin.list_consumer_group_offsets(group))[first].offset
        case _:
            raise NotImplementedError(request.call)


loop = asyncio.new_event_loop()
serve(lambda request: loop.run_until_complete(answer(request)))
