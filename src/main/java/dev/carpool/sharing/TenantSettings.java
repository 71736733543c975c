package dev.carpool.sharing;

import dev.carpool.backend.Restore;
import dev.carpool.backend.ServerConnection;
import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.Reply;
import dev.carpool.session.Interner;
import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sql.SettingUses;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The settings in which the reads of one batch may differ: {@code search_path} and custom ones.
 * Each read's own are set ahead of it, until the batch's transaction ends. Belongs to the batch's
 * event loop.
 */
final class TenantSettings {
  private static final String PATH = "search_path";
  private static final String RESET_LOCAL = "SELECT pg_catalog.set_config($1, NULL, true) IS NULL";

  private final ServerConnection server;
  private final SessionDefaults defaults;
  private final Parameters initial;

  /** Has the values that are in force, among others that do not count. */
  private Parameters current;

  /** The connection must have been restored. */
  TenantSettings(ServerConnection server, SessionDefaults defaults) {
    this.server = server;
    this.defaults = defaults;
    initial = server.state.settings();
    current = initial;
  }

  static boolean includes(String name, SessionDefaults defaults) {
    return (name.equals(PATH) || SettingUses.isCustom(name))
        && !defaults.isPrivileged(name)
        && defaults.access().hasSetConfig();
  }

  /** Whether two clients' settings differ in nothing else. */
  static boolean areAllThatDiffers(Parameters one, Parameters other, SessionDefaults defaults) {
    return hasRestOf(one, other, defaults) && hasRestOf(other, one, defaults);
  }

  private static boolean hasRestOf(Parameters one, Parameters other, SessionDefaults defaults) {
    for (Map.Entry<String, String> setting : other.asMap().entrySet()) {
      if (!setting.getValue().equals(one.get(setting.getKey()))
          && !includes(setting.getKey(), defaults)) {
        return false;
      }
    }
    return true;
  }

  /** Returns a queue's settings with a client's values of these. */
  static Parameters add(
      Parameters own, Parameters queue, SessionDefaults defaults, Interner<Parameters> values) {
    return queue.edit(
        values,
        map ->
            own.asMap()
                .forEach(
                    (name, value) -> {
                      if (includes(name, defaults)) {
                        map.put(name, value);
                      }
                    }));
  }

  boolean changesPathFor(Parameters next) {
    return next != current && !Objects.equals(next.get(PATH), current.get(PATH));
  }

  /** Whether the connection has this client's path once the batch is over. */
  boolean endsWithPathOf(Parameters own) {
    return Objects.equals(own.get(PATH), initial.get(PATH));
  }

  /** Sends what gives the next read its client's values. */
  void switchTo(Parameters next, Reply preparation) {
    if (next == current) {
      return;
    }
    for (Map.Entry<String, String> setting : current.asMap().entrySet()) {
      String name = setting.getKey();
      if (next.get(name) == null
          && includes(name, defaults)
          && !setting.getValue().equals(Parameters.UNSET)) {
        set(name, Parameters.UNSET, preparation);
      }
    }
    for (Map.Entry<String, String> setting : next.asMap().entrySet()) {
      String name = setting.getKey();
      if (includes(name, defaults) && !setting.getValue().equals(current.get(name))) {
        set(name, setting.getValue(), preparation);
      }
    }
    current = next;
  }

  /** Sets the first path again, since PostgreSQL plans Carpool's own statements anew for each. */
  void end() {
    if (changesPathFor(initial)) {
      set(PATH, initial.get(PATH, Parameters.UNSET), Reply.SWALLOW);
    }
  }

  private void set(String name, String value, Reply reply) {
    boolean defines = SettingUses.isCustom(name) && !server.state.traits.defined().contains(name);
    Reply recording = defines ? new Definition(server, reply) : reply;
    if (value.equals(Parameters.UNSET)) {
      server.statements.runKept(RESET_LOCAL, true, recording, name, name);
    } else {
      server.statements.runKept(Restore.SET_LOCAL, true, recording, name, name, value);
    }
  }

  /** Records a custom setting that comes to exist. The Execute's subject is its name. */
  private record Definition(ServerConnection server, Reply next) implements OwnReply {
    @Override
    public void ended(Outcome outcome, @Nullable Object subject) {
      if (outcome == Outcome.COMPLETED && subject instanceof String name) {
        server.state.traits.define(name);
      } else if (outcome == Outcome.FAILED) {
        // Nothing tells whether it exists.
        server.retire();
      }
      next.ended(outcome, subject);
    }
  }
}
