package dev.carpool.backend;

import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Baseline;
import dev.carpool.session.Session;
import dev.carpool.session.Values;
import io.vertx.core.Future;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Makes a session from a client's startup parameters. PostgreSQL judges and spells each new set of
 * them, in a login of its own. One for each pool, on its event loop.
 */
public final class StartupCheck {
  private static final int MAX_KNOWN = 256;
  private static final String APPLICATION_NAME = "application_name";
  private static final Pattern PLAIN_NAME = Pattern.compile("[ -~]{0,63}");
  private static final Pattern PLAIN_PATH = Pattern.compile("\\w++(?:, ?\\w++)*+");
  private static final Pattern CUSTOM = Pattern.compile("[a-z_]\\w*+(?:\\.[a-z_]\\w*+)++");

  private final Servers servers;
  private final LoginCheck logins;
  private final Session.Vocabulary vocabulary;

  /** For each set of parameters that passed, the parameters that the server reported. */
  private final Map<Map<String, String>, Map<String, String>> known = new HashMap<>();

  private @Nullable Values knownUnder;

  public StartupCheck(Servers servers, LoginCheck logins, Session.Vocabulary vocabulary) {
    this.servers = servers;
    this.logins = logins;
    this.vocabulary = vocabulary;
  }

  /** Call it only for a client that {@link LoginCheck} has admitted. */
  public Future<Session> open(Map<String, String> parameters) {
    Baseline baseline = Objects.requireNonNull(servers.baseline());
    if (knownUnder != baseline.reported() || known.size() >= MAX_KNOWN) {
      knownUnder = baseline.reported();
      known.clear();
    }
    Map<String, String> doubtful = new LinkedHashMap<>(parameters);
    doubtful.entrySet().removeIf(entry -> isSure(entry.getKey(), entry.getValue(), baseline));
    Map<String, String> reported =
        doubtful.isEmpty() ? baseline.reported().asMap() : known.get(doubtful);
    Future<Map<String, String>> judged =
        reported != null ? Future.succeededFuture(reported) : logins.inTurn(() -> judge(doubtful));
    return judged.map(answer -> session(baseline, parameters, doubtful, answer));
  }

  /** These often differ for each client, and PostgreSQL takes such values as they are. */
  private static boolean isSure(String name, String value, Baseline baseline) {
    return switch (name) {
      case APPLICATION_NAME -> PLAIN_NAME.matcher(value).matches();
      case "search_path" -> PLAIN_PATH.matcher(value).matches();
      default -> baseline.value(name) == null && CUSTOM.matcher(name).matches();
    };
  }

  private Future<Map<String, String>> judge(Map<String, String> parameters) {
    Map<String, String> reported = known.get(parameters);
    if (reported != null) {
      return Future.succeededFuture(reported);
    }
    Map<String, String> startup = new LinkedHashMap<>(parameters);
    startup.putIfAbsent(APPLICATION_NAME, LoginCheck.APPLICATION_NAME);
    return servers
        .openOwn(startup)
        .map(
            server -> {
              server.close();
              known.put(parameters, server.reported().asMap());
              return server.reported().asMap();
            });
  }

  private Session session(
      Baseline baseline,
      Map<String, String> asked,
      Map<String, String> judged,
      Map<String, String> answer) {
    Map<String, String> startup = new LinkedHashMap<>(asked);
    Map<String, String> reported = new LinkedHashMap<>(answer);
    for (Map.Entry<String, String> entry : reported.entrySet()) {
      String name = entry.getKey().toLowerCase(Locale.ROOT);
      if (judged.containsKey(name)) {
        // The full spelling: "DateStyle=ISO" alone would inherit another client's field order.
        startup.put(name, entry.getValue());
      } else if (asked.containsKey(name)) {
        entry.setValue(asked.get(name));
      } else if (name.equals(APPLICATION_NAME)) {
        entry.setValue(baseline.reported().get(name, ""));
      }
    }
    for (String name : startup.keySet()) {
      if (!baseline.isSettable(name)) {
        throw PgError.fatal(
                SqlState.CANT_CHANGE_RUNTIME_PARAM,
                "startup parameter \"" + name + "\" cannot be applied to a pooled connection")
            .withHint("Set it with ALTER ROLE, or list it in ignore_startup_parameters.");
      }
    }
    return new Session(vocabulary, baseline, values(startup), values(reported));
  }

  private Values values(Map<String, String> map) {
    return Values.NONE.edit(vocabulary.values(), empty -> empty.putAll(map));
  }
}
