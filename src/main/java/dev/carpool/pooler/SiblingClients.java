package dev.carpool.pooler;

import dev.carpool.config.HostPort;
import dev.carpool.routing.Poolers;
import dev.carpool.transport.Siblings;
import io.vertx.core.Context;
import io.vertx.core.Future;
import io.vertx.core.json.JsonArray;
import io.vertx.core.json.JsonObject;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Lets cancel requests and login IDs find their client in either process of a takeover. One side
 * asks, on a pooler's event loop, and the other answers for its own poolers and asks nobody
 * further.
 */
public final class SiblingClients {
  private static final String CANCEL = "cancel";
  private static final String FIND = "find";
  private static final String SIGNAL = "signal";

  private final Context context;
  private final Siblings siblings;

  SiblingClients(Context context, Siblings siblings) {
    this.context = context;
    this.siblings = siblings;
  }

  /** Answers the other processes from now on. */
  public static void answer(Siblings siblings, PoolerBus bus) {
    siblings.answer(
        CANCEL,
        asked ->
            bus.askAll(new PoolerCommand.Cancel(asked.getBinary("key")))
                .map(known -> JsonObject.of("known", known.contains(true))));
    siblings.answer(
        FIND,
        asked -> {
          Set<Integer> ids = asked.containsKey("ids") ? set(asked, "ids", Integer.class) : null;
          return bus.askAll(new PoolerCommand.FindClients(server(asked), ids))
              .map(SiblingClients::usersById);
        });
    siblings.answer(
        SIGNAL,
        asked -> {
          Poolers.Signal signal =
              new Poolers.Signal(
                  asked.getInteger("id"),
                  asked.getBoolean("terminates"),
                  server(asked),
                  set(asked, "users", String.class));
          return bus.askAll(new PoolerCommand.SignalClient(signal)).map(JsonObject.of());
        });
  }

  /** Cancels a request, and tells whether any of them knows the key. */
  Future<Boolean> cancel(byte[] key) {
    return ask(CANCEL, JsonObject.of("key", key))
        .map(answers -> answers.stream().anyMatch(answer -> answer.getBoolean("known")));
  }

  Future<List<Poolers.Client>> find(HostPort server, @Nullable Set<Integer> processIds) {
    JsonObject question = about(server);
    if (processIds != null) {
      question.put("ids", new JsonArray(List.copyOf(processIds)));
    }
    return ask(FIND, question)
        .map(
            answers ->
                answers.stream()
                    .flatMap(JsonObject::stream)
                    .map(
                        e ->
                            new Poolers.Client(Integer.parseInt(e.getKey()), (String) e.getValue()))
                    .toList());
  }

  Future<?> signal(Poolers.Signal signal) {
    return ask(
        SIGNAL,
        about(signal.server())
            .put("id", signal.processId())
            .put("terminates", signal.terminates())
            .put("users", new JsonArray(List.copyOf(signal.users()))));
  }

  private Future<List<JsonObject>> ask(String topic, JsonObject question) {
    return siblings.isEmpty()
        ? Future.succeededFuture(List.of())
        : Future.fromCompletionStage(siblings.askAll(topic, question).toCompletionStage(), context);
  }

  private static JsonObject usersById(List<List<Poolers.Client>> found) {
    JsonObject users = new JsonObject();
    found.stream()
        .flatMap(List::stream)
        .limit(PoolerCommand.FindClients.MAX_FOUND)
        .forEach(client -> users.put(Integer.toString(client.processId()), client.user()));
    return users;
  }

  private static JsonObject about(HostPort server) {
    return JsonObject.of("host", server.host(), "port", server.port());
  }

  private static HostPort server(JsonObject question) {
    return new HostPort(question.getString("host"), question.getInteger("port"));
  }

  private static <T> Set<T> set(JsonObject question, String field, Class<T> type) {
    return question.getJsonArray(field).stream()
        .map(type::cast)
        .collect(Collectors.toUnmodifiableSet());
  }
}
