package dev.carpool.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.channel.WriteBufferWaterMark;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.handler.codec.LineBasedFrameDecoder;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import io.vertx.core.json.JsonObject;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A connection to another Carpool process, on which either asks and the other answers. Each message
 * is a line of JSON. The two may be different releases, so a field never changes its meaning.
 * Belongs to the channel's event loop.
 */
final class SiblingLink extends SimpleChannelInboundHandler<ByteBuf> {
  private static final Logger LOG = LoggerFactory.getLogger(SiblingLink.class);
  private static final int DEADLINE_SECONDS = 5;
  private static final int MAX_UNANSWERED = 1024;
  private static final int MAX_BYTES = 8 << 20;

  /** Answers questions, on any thread. */
  interface Answerer {
    Future<JsonObject> answer(SiblingLink from, String topic, JsonObject question);
  }

  final EpollDomainSocketChannel channel;

  private final Answerer answerer;
  private final Map<Long, Promise<JsonObject>> unanswered = new HashMap<>();
  private long ids;

  private SiblingLink(EpollDomainSocketChannel channel, Answerer answerer) {
    this.channel = channel;
    this.answerer = answerer;
  }

  /** Makes a channel a link, which is then a handler in its pipeline. */
  static void serve(EpollDomainSocketChannel channel, Answerer answerer) {
    channel.config().setWriteBufferWaterMark(new WriteBufferWaterMark(MAX_BYTES, MAX_BYTES));
    channel
        .pipeline()
        .addLast(new LineBasedFrameDecoder(MAX_BYTES), new SiblingLink(channel, answerer));
  }

  Future<JsonObject> ask(String topic, JsonObject question) {
    if (!channel.isWritable() || unanswered.size() >= MAX_UNANSWERED) {
      return Future.failedFuture("it does not answer");
    }
    long id = ++ids;
    Promise<JsonObject> answer = Promise.promise();
    unanswered.put(id, answer);
    var timer =
        channel
            .eventLoop()
            .schedule(
                () -> answer.tryFail("it does not answer"), DEADLINE_SECONDS, TimeUnit.SECONDS);
    send(JsonObject.of("id", id, "topic", topic, "body", question));
    return answer
        .future()
        .andThen(
            over -> {
              timer.cancel(false);
              unanswered.remove(id);
            });
  }

  /** Says something that gets no answer. */
  void tell(String topic) {
    send(JsonObject.of("topic", topic, "body", JsonObject.of()));
  }

  @Override
  protected void channelRead0(ChannelHandlerContext context, ByteBuf line) {
    JsonObject message = new JsonObject(line.toString(UTF_8));
    Long id = message.getLong("id");
    JsonObject body = message.getJsonObject("body");
    if (message.containsKey("topic")) {
      Future<JsonObject> answer = answerer.answer(this, message.getString("topic"), body);
      if (id != null) {
        answer.onComplete(
            value -> send(JsonObject.of("id", id, "body", value)),
            failure -> send(JsonObject.of("id", id, "failure", failure.getMessage())));
      }
      return;
    }
    Promise<JsonObject> asker = unanswered.get(id);
    if (asker != null && body != null) {
      asker.complete(body);
    } else if (asker != null) {
      asker.fail(message.getString("failure"));
    }
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    List.copyOf(unanswered.values()).forEach(asker -> asker.tryFail("it has exited"));
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    // The message could quote a cancel key.
    LOG.debug("lost the link to another Carpool: {}", cause.getClass().getName());
    var unused = context.close();
  }

  private void send(JsonObject message) {
    var unused =
        channel.writeAndFlush(Unpooled.wrappedBuffer((message.encode() + "\n").getBytes(UTF_8)));
  }
}
