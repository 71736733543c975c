package dev.carpool.connect;

import dev.carpool.memory.Holding;
import dev.carpool.protocol.PgError;
import dev.carpool.protocol.SqlState;
import dev.carpool.session.Parameters;
import dev.carpool.session.Session;
import dev.carpool.session.SessionDefaults;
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

  private final ServerConnector connector;
  private final LoginCheck logins;
  private final Session.Vocabulary vocabulary;

  /** For each set of parameters that passed, the parameters that the server reported. */
  private final Map<Map<String, String>, Map<String, String>> known = new HashMap<>();

  private @Nullable Basis knownUnder;
  private long cachedBytes;

  private record Basis(Parameters reported, int replacements) {}

  public StartupCheck(ServerConnector connector, LoginCheck logins, Session.Vocabulary vocabulary) {
    this.connector = connector;
    this.logins = logins;
    this.vocabulary = vocabulary;
  }

  /** Makes the session. Call it only for a client that {@link LoginCheck} has admitted. */
  public Future<Session> open(Map<String, String> parameters) {
    SessionDefaults defaults = Objects.requireNonNull(connector.defaults());
    Basis basis = new Basis(defaults.reported(), connector.defaults.identities.replacements());
    if (!basis.equals(knownUnder) || known.size() >= MAX_KNOWN) {
      knownUnder = basis;
      forget();
    }
    Map<String, String> doubtful = new LinkedHashMap<>(parameters);
    doubtful.entrySet().removeIf(entry -> isSure(entry.getKey(), entry.getValue(), defaults));
    Map<String, String> reported =
        doubtful.isEmpty() ? defaults.reported().asMap() : known.get(doubtful);
    Future<Map<String, String>> judged =
        reported != null
            ? Future.succeededFuture(reported)
            : connector.defaults.identities.unlessReplaced(logins.inTurn(() -> judge(doubtful)));
    return judged.map(answer -> session(defaults, parameters, doubtful, answer));
  }

  public long cachedBytes() {
    return cachedBytes;
  }

  /** Has PostgreSQL judge each set of parameters again. */
  public void forget() {
    known.clear();
    charge(-cachedBytes);
  }

  private void charge(long bytes) {
    cachedBytes += bytes;
    connector.loop().memory.charge(Holding.STARTUPS, bytes);
  }

  /**
   * Whether PostgreSQL takes a value as it is. Such values often differ for each client, and need
   * no login.
   */
  private static boolean isSure(String name, String value, SessionDefaults defaults) {
    return switch (name) {
      case APPLICATION_NAME -> PLAIN_NAME.matcher(value).matches();
      case "search_path" -> PLAIN_PATH.matcher(value).matches();
      default -> defaults.value(name) == null && CUSTOM.matcher(name).matches();
    };
  }

  private Future<Map<String, String>> judge(Map<String, String> parameters) {
    Map<String, String> reported = known.get(parameters);
    if (reported != null) {
      return Future.succeededFuture(reported);
    }
    Map<String, String> startup = new LinkedHashMap<>(parameters);
    startup.putIfAbsent(APPLICATION_NAME, LoginCheck.APPLICATION_NAME);
    // It is refused afterwards. Its backend would sleep on, uncounted, after the login gave up.
    startup.remove("post_auth_delay");
    return connector
        .openOwn(startup)
        .map(
            server -> {
              server.close();
              known.put(parameters, server.reported().asMap());
              charge(Parameters.weigh(parameters.entrySet()) + server.reported().weight());
              return server.reported().asMap();
            });
  }

  private Session session(
      SessionDefaults defaults,
      Map<String, String> asked,
      Map<String, String> judged,
      Map<String, String> answer) {
    Map<String, String> startup = new LinkedHashMap<>(asked);
    Map<String, String> reported = new LinkedHashMap<>(answer);
    for (Map.Entry<String, String> entry : reported.entrySet()) {
      String name = entry.getKey().toLowerCase(Locale.ROOT);
      if (defaults.loginTrigger().settings().containsKey(name)) {
        continue;
      }
      if (judged.containsKey(name)) {
        // The full spelling: "DateStyle=ISO" alone would inherit another client's field order.
        startup.put(name, entry.getValue());
      } else if (asked.containsKey(name)) {
        entry.setValue(asked.get(name));
      } else if (name.equals(APPLICATION_NAME)) {
        entry.setValue(defaults.reported().get(name, ""));
      }
    }
    for (String name : startup.keySet()) {
      if (!defaults.isSettable(name)) {
        throw PgError.fatal(
                SqlState.CANT_CHANGE_RUNTIME_PARAM,
                "startup parameter \"" + name + "\" cannot be applied to a pooled connection")
            .withHint("Set it with ALTER ROLE, or list it in ignore_startup_parameters.");
      }
    }
    return new Session(vocabulary, defaults, values(startup), values(reported));
  }

  private Parameters values(Map<String, String> map) {
    return Parameters.NONE.edit(vocabulary.values(), empty -> empty.putAll(map));
  }
}
