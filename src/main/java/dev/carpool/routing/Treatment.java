package dev.carpool.routing;

import dev.carpool.catalog.Catalog;
import dev.carpool.catalog.Culprit;
import dev.carpool.catalog.Reach;
import dev.carpool.config.PoolMode;
import dev.carpool.session.Pin;
import dev.carpool.sharing.NotShared;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Effects;
import dev.carpool.sql.Printable;
import dev.carpool.sql.SettingUses;
import dev.carpool.stats.Handling;
import dev.carpool.stats.StatementCounts;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The costliest thing that Carpool does for a shape of statement, and why. It has been seen to
 * happen, and the latest verdict still gives a cause for it.
 */
public record Treatment(Handling handling, String why) {
  static final int UNREADABLE = Effects.OPAQUE | Effects.DDL;
  static final int SCRUBBED = Effects.UNKNOWN | Effects.OPAQUE;
  static final int LEAVES_STATE =
      UNREADABLE
          | Effects.UNVERIFIABLE
          | Effects.SETS
          | Effects.TEMP
          | Effects.CURSOR
          | Effects.ADVISORY
          | Effects.LISTEN
          | Effects.PREPARES;

  /** A custom setting comes into being, or a sequence's value must be fetched. */
  static final int MAY_BE_PROBED = Effects.SETS_LOCAL | Effects.ADVANCES_SEQUENCE;

  private static final int MAX_SETTINGS = 3;

  private record Deed(int effect, String words) {
    String by(String subject, String settings) {
      return subject + " " + words.replace("%s", settings.isEmpty() ? "a setting" : settings);
    }
  }

  /** The most telling first. */
  private static final List<Deed> DEEDS =
      List.of(
          new Deed(Effects.COMPUTED_SETTING, "sets a setting whose name is computed"),
          new Deed(Effects.LOAD, "loads a library, or leaves an extension's state"),
          new Deed(Effects.SEED, "seeds the random numbers"),
          new Deed(Effects.ADVISORY, "takes or releases a session advisory lock"),
          new Deed(Effects.TEMP, "makes or drops temporary objects"),
          new Deed(Effects.CURSOR, "may leave a cursor open"),
          new Deed(Effects.LISTEN, "changes or reads the session's channels"),
          new Deed(Effects.PREPARES, "prepares or deallocates statements"),
          new Deed(Effects.SETS, "sets %s for the session"),
          new Deed(Effects.DDL, "runs DDL"),
          new Deed(Effects.OPAQUE, "runs code that Carpool cannot read"),
          new Deed(Effects.UNKNOWN, "is not known to leave the session as it was"),
          new Deed(Effects.WRITES, "writes"),
          new Deed(Effects.NOTIFY, "sends a notification"),
          new Deed(Effects.ADVANCES_SEQUENCE, "advances a sequence"),
          new Deed(Effects.READS_SEQUENCE, "reads the session's sequence values"),
          new Deed(Effects.LOCKS, "locks rows, or takes a lock or an ID for its transaction"),
          new Deed(Effects.SETS_LOCAL, "sets %s for the transaction"),
          new Deed(Effects.UNSHAREABLE, "depends on its session, waits or sends messages"));

  /** Explains a row, on its pool's event loop. */
  public static Treatment of(StatementTally row, Catalog catalog, PoolMode mode) {
    if (mode == PoolMode.SESSION) {
      return new Treatment(Handling.PINS, Pin.SESSION_MODE.description());
    }
    Analysis text = row.text;
    if (text == null) {
      return new Treatment(Handling.ALONE, "it is too long to explain");
    }

    Pin pin = row.pin;
    String why = pin == null ? null : cause(text, catalog, causeOf(pin), UNREADABLE);
    if (pin != null && why != null) {
      return new Treatment(Handling.PINS, why + " (" + pin.counter.reason() + ")");
    }
    if (row.early) {
      return new Treatment(Handling.EARLY, "it cannot fail, so it is sent with the next statement");
    }
    why = row.probes == 0 ? null : cause(text, catalog, LEAVES_STATE, MAY_BE_PROBED);
    // What is probed once in a while, as for a new custom setting, is not what it usually costs.
    StatementCounts counts = row.counts();
    if (why != null && 10 * counts.probes() >= counts.calls()) {
      return new Treatment(Handling.PROBES, why);
    }
    NotShared obstacle = row.obstacle;
    NotShared shown = NotShared.of(text);
    if (obstacle == null && shown == null) {
      return new Treatment(
          Handling.SHARES, counts.shared() > 0 ? "it is a plain read" : words(NotShared.ALONE));
    }
    why = row.scrubs == 0 ? null : cause(text, catalog, LEAVES_STATE, SCRUBBED);
    if (why != null) {
      return new Treatment(Handling.SCRUBS, why);
    }
    NotShared reason = shown != null ? shown : Objects.requireNonNull(obstacle);
    why =
        reason == NotShared.FUNCTION || reason == NotShared.LOCKS
            ? cause(text, catalog, -1, 0)
            : null;
    if (shown == NotShared.TRANSACTION) {
      why = "it begins or ends a transaction";
    } else if (reason == NotShared.SESSION) {
      why = missingSettings(text, catalog);
    }
    return new Treatment(Handling.ALONE, why != null ? why : words(reason));
  }

  /** The effects by which a statement is seen to lead to a pin. */
  static int causeOf(Pin pin) {
    return switch (pin) {
      case TEMP_OBJECTS -> Effects.TEMP;
      case HELD_CURSOR -> Effects.CURSOR;
      case ADVISORY_LOCK -> Effects.ADVISORY;
      case PREPARED_STATEMENT -> Effects.PREPARES;
      case PRIVILEGED_SETTING -> Effects.SETS;
      case LOADED_LIBRARY -> Effects.LOAD;
      case RANDOM_SEED -> Effects.SEED;
      case COMPUTED_SETTING -> Effects.COMPUTED_SETTING;
      case PROBE_FAILED, OVERSIZED_STATEMENT, SESSION_MODE -> 0;
    };
  }

  /** Says what has one of the effects, or failing that of the others; null if nothing has. */
  private static @Nullable String cause(Analysis text, Catalog catalog, int effects, int others) {
    int all = catalog.effectsOf(text);
    int wanted = all & ((all & effects) != 0 ? effects : others);
    String vague = null;
    for (Deed deed : DEEDS) {
      if ((wanted & deed.effect) != 0) {
        Culprit culprit = catalog.blame(text, deed.effect);
        if (culprit != null) {
          return deed.by(
              culprit.description(), names(culprit.settings(), SettingUses.CHANGED, text));
        } else if ((text.effects() & deed.effect) != 0) {
          return deed.by("it", names(text.settings(), SettingUses.CHANGED, text));
        }
        // It may come from a string argument, and then the routine that runs that says more.
        vague = vague != null ? vague : deed.by("it", "");
      }
    }
    return vague;
  }

  private static @Nullable String missingSettings(Analysis text, Catalog catalog) {
    Reach reach = catalog.lastKnown(text);
    String read = reach == null ? "" : names(reach.settings(), SettingUses.READ, text);
    return read.isEmpty()
        ? null
        : "it reads " + read + ", which the client may lack; or " + words(NotShared.SESSION);
  }

  /** A name that was found in a string argument is part of a literal, and is left out. */
  private static String names(SettingUses settings, int use, Analysis text) {
    Analysis quoted = text.quoted();
    return settings.names(use).stream()
        .filter(name -> quoted == null || !quoted.settings().has(name, use))
        .limit(MAX_SETTINGS)
        .map(Printable::of)
        .collect(Collectors.joining(", "));
  }

  private static String words(NotShared reason) {
    return switch (reason) {
      case ALONE -> "it is a plain read, but has had no other to share with";
      case TRANSACTION -> "it runs inside a transaction";
      case MULTIPLE_STATEMENTS -> "it is several statements";
      case UTILITY -> "it is not a query";
      case WRITE -> "it writes";
      case LOCKS -> "it takes locks";
      case FUNCTION -> "it reaches more than a plain read does";
      case PROTOCOL -> "its request is pipelined, split or too large";
      case SESSION ->
          "the client is pinned, or has a default_transaction_isolation or client_min_messages that rules sharing out";
      case CATALOG -> "what it reaches had not been looked up yet";
      case NO_STANDING ->
          "it has not lately run three times in under 20 ms with under 32 KB of results";
      case REPEAT_BUDGET -> "too many of the pool's shared reads had to be repeated";
      case DISABLED -> "max_streams_per_connection is 1";
    };
  }
}
