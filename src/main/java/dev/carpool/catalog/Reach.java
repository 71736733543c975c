package dev.carpool.catalog;

import dev.carpool.session.Parameters;
import dev.carpool.session.SessionDefaults;
import dev.carpool.sql.Effects;
import dev.carpool.sql.SettingUses;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * What a text may do, itself and through all that it names.
 *
 * @param effects bits of {@link dev.carpool.sql.Effects}
 * @param settings the settings that it may change, and the custom ones that its SQL reads. What an
 *     extension's C code reads, such as pg_trgm.similarity_threshold or hnsw.ef_search, is not
 *     listed
 * @param sequences the OIDs of the sequences that it may advance
 * @param layout a hash of the users' types and tables that its routines declare variables by, or 0
 * @param fixedTypes for each column or scalar type that gives such a variable its type for good, a
 *     line for each schema: a hash of the type, a space, and the schema's name
 * @param paths the search paths that its routines set for themselves, if it has fixed types
 * @param partial there was no time or room to read it all, so that it may lack {@link
 *     Effects#UNVERIFIABLE} effects
 * @param hidden it is {@link Effects#OPAQUE} only because the server hides its catalogs
 * @param ties bits of {@link Ties}
 */
public record Reach(
    int effects,
    SettingUses settings,
    List<Long> sequences,
    long layout,
    Map<String, String> fixedTypes,
    Set<String> paths,
    boolean partial,
    boolean hidden,
    int ties) {
  /** Returns this with other {@link Effects#UNVERIFIABLE} effects. */
  Reach pinnedBy(int bits) {
    return new Reach(
        (effects & ~Effects.UNVERIFIABLE) | (bits & Effects.UNVERIFIABLE),
        settings,
        sequences,
        layout,
        fixedTypes,
        paths,
        partial,
        hidden,
        ties);
  }

  /** Whether it has dynamic SQL, or other code that may call any routine. */
  public boolean runsUnreadCode() {
    return (effects & Effects.OPAQUE) != 0 && !hidden;
  }

  /** Whether it may change the search path or the role. ALTER counts as unread, and does not. */
  public boolean mayChangePath() {
    return settings.mayChangePath()
        || (effects & Effects.RUNS_DATA) != 0
        || (runsUnreadCode() && !Effects.mayChangeTypes(effects));
  }

  /** Whether each custom setting that it reads exists under these settings. */
  public boolean readsOnlyDefined(Parameters own, SessionDefaults defaults) {
    return !settings.has(SettingUses.READ)
        || settings.allMatch(
            SettingUses.READ, name -> own.get(name) != null || defaults.value(name) != null);
  }
}
