import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.ethlo.time.ITU;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.Arrays;
import java.util.Properties;
import java.util.UUID;
import java.util.function.UnaryOperator;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The job in Kafka Streams' Processor API: exactly-once, with a changelog behind each store. */
public final class Job {
    private static final int MOST_CASES_A_PARTITION = 8_000_000;
    private static final JsonFactory JSON = new JsonFactory();

    public static void main(String[] arguments) {
        String broker = arguments[0], prefix = arguments[1];
        Path folder = Path.of(arguments[2]);
        var bytes = Serdes.ByteArray();
        // The one stock store that is a hash map: faster than the in-memory tree and than RocksDB.
        var halves = Stores.lruMap("halves", MOST_CASES_A_PARTITION);

        Topology topology = new Topology()
                .addSource("predictions", bytes.deserializer(), bytes.deserializer(), prefix + ".predictions")
                .addSource("labels", bytes.deserializer(), bytes.deserializer(), prefix + ".labels")
                .addProcessor("join-prediction", () -> new Join(Job::predictionHalf), "predictions")
                .addProcessor("join-label", () -> new Join(Job::labelHalf), "labels")
                .addProcessor("count", () -> new Count(folder), "join-prediction", "join-label")
                // An id is written once, so a cache would save nothing here. It spares nearly every count.
                .addStateStore(Stores.keyValueStoreBuilder(halves, bytes, bytes), "join-prediction", "join-label")
                .addStateStore(
                        Stores.keyValueStoreBuilder(Stores.inMemoryKeyValueStore("counts"), bytes, Serdes.Long())
                                .withCachingEnabled(),
                        "count");

        Properties settings = new Properties();
        settings.put("application.id", prefix + "-kafka-streams");
        settings.put("bootstrap.servers", broker);
        settings.put("state.dir", folder.resolve("state").toString());
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", 5000);
        settings.put("producer.transaction.timeout.ms", 60000);
        settings.put("statestore.cache.max.bytes", 64 << 20);
        settings.put("buffered.records.per.partition", 50000);
        settings.put("consumer.max.poll.records", 10000);
        settings.put("consumer.max.partition.fetch.bytes", 4 << 20);
        settings.put("producer.batch.size", 512 << 10);
        settings.put("producer.linger.ms", 200);
        settings.put("enable.metrics.push", false);
        new KafkaStreams(topology, settings).start();
    }

    private static byte[] predictionHalf(byte[] message) {
        String version = null, region = null;
        long day = 0;
        int over40 = 0, flagged = 0;
        try (JsonParser json = JSON.createParser(message)) {
            json.nextToken();
            for (String field; (field = json.nextFieldName()) != null; ) {
                json.nextToken();
                switch (field) {
                    case "decided_at" -> day = ITU.parseDateTime(json.getText()).toEpochSecond() / 86_400;
                    case "model_version" -> version = json.getText();
                    case "score" -> flagged = json.getDoubleValue() >= 0.5 ? 1 : 0;
                    case "region" -> region = json.getText();
                    case "age" -> over40 = json.getIntValue() > 40 ? 1 : 0;
                    default -> json.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return (version + ',' + day + ',' + region + ',' + over40 + ',' + flagged + ',').getBytes(UTF_8);
    }

    private static byte[] labelHalf(byte[] message) {
        try (JsonParser json = JSON.createParser(message)) {
            json.nextToken();
            for (String field; (field = json.nextFieldName()) != null; json.skipChildren()) {
                json.nextToken();
                if (field.equals("genuine")) return new byte[] {(byte) ('0' + json.getIntValue())};
            }
            throw new IOException("a label without a value");
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static byte[] packed(byte[] id) {
        UUID uuid = UUID.fromString(new String(id, ISO_8859_1));
        return ByteBuffer.allocate(16)
                .putLong(uuid.getMostSignificantBits())
                .putLong(uuid.getLeastSignificantBits())
                .array();
    }

    /** Whichever half of a case comes first is stored; the second completes the cell. */
    private static final class Join implements Processor<byte[], byte[], byte[], Void> {
        private final UnaryOperator<byte[]> toHalf;
        private ProcessorContext<byte[], Void> context;
        private KeyValueStore<byte[], byte[]> halves;

        Join(UnaryOperator<byte[]> toHalf) {
            this.toHalf = toHalf;
        }

        @Override
        public void init(ProcessorContext<byte[], Void> context) {
            this.context = context;
            halves = context.getStateStore("halves");
        }

        @Override
        public void process(Record<byte[], byte[]> record) {
            byte[] half = toHalf.apply(record.value());
            byte[] other = halves.putIfAbsent(packed(record.key()), half);
            if (other == null) return;
            byte[] prediction = half.length == 1 ? other : half, label = half.length == 1 ? half : other;
            byte[] cell = Arrays.copyOf(prediction, prediction.length + 1);
            cell[prediction.length] = label[0];
            context.forward(new Record<>(cell, null, record.timestamp()));
        }
    }

    /** Each partition counts its own cases, which needs no repartition topic. */
    private static final class Count implements Processor<byte[], Void, Void, Void> {
        private final Path output;
        private KeyValueStore<byte[], Long> counts;

        Count(Path folder) {
            output = folder.resolve("counts.jsonl");
        }

        @Override
        public void init(ProcessorContext<Void, Void> context) {
            counts = context.getStateStore("counts");
            int partition = context.taskId().partition();
            context.schedule(Duration.ofSeconds(5), PunctuationType.WALL_CLOCK_TIME, now -> publish(partition));
        }

        @Override
        public void process(Record<byte[], Void> record) {
            Long count = counts.get(record.key());
            counts.put(record.key(), count == null ? 1 : count + 1);
        }

        private void publish(int partition) {
            StringBuilder lines = new StringBuilder();
            try (var all = counts.all()) {
                all.forEachRemaining(entry -> lines
                        .append("{\"partition\":").append(partition)
                        .append(",\"cell\":[\"").append(new String(entry.key, UTF_8).replace(",", "\",\""))
                        .append("\"],\"count\":").append(entry.value).append("}\n"));
                Files.writeString(output, lines, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }
}
